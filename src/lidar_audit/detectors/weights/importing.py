"""Fitting another toolkit's checkpoint to one of our detectors."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor

from lidar_audit.detectors.weights.dialects import Dialect
from lidar_audit.detectors.weights.files import Checkpoint
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings

_FIRST_SPARSE_KERNEL = "sparse.entry.0.weight"
# To (out, z, y, x, in): from itself, from spconv 1 and mmcv, and from early spconv 2.
_KERNEL_ORDERS = ((0, 1, 2, 3, 4), (4, 0, 1, 2, 3), (3, 0, 1, 2, 4))


def renamed(
    checkpoint: Checkpoint, dialects: Sequence[Dialect]
) -> tuple[dict[str, Tensor], Dialect | None]:
    """The tensors under our keys, and the dialect that their own keys showed, if any."""
    # Data-parallel training and PyTorch Geometric each wrap modules in one named `module`.
    tensors = {key.removeprefix("module."): t for key, t in checkpoint.tensors.items()}
    dialect = next((each for each in dialects if each.recognises(tensors)), None)
    if dialect:
        tensors.pop("global_step", None)  # OpenPCDet's count of training steps
        tensors = {dialect.rename(k.replace(".module.", ".")): t for k, t in tensors.items()}
    return tensors, dialect


def imported_settings(
    checkpoint: Checkpoint, dialects: Sequence[Dialect], settings: Settings, where: str
) -> Settings:
    """`settings` as the checkpoint's toolkit has them."""
    tensors, dialect = renamed(checkpoint, dialects)
    if not dialect:
        return settings
    if sign := _sign_of_old_coordinates(checkpoint.meta, tensors):
        raise InputError(
            f"{where}: predates MMDetection3D 1.0's change of coordinates ({sign}), so its boxes "
            "would be wrong; use weights trained with 1.0 or later"
        )
    settings = settings.updated(dialect.settings, where)
    classes = settings.model_dump()["head"]["classes"]
    if len(tensors.get("head.classify.bias", ())) == 2:  # two yaws of one class
        classes = [anchor for anchor in classes if anchor["name"] == "Car"]
        settings = settings.updated({"head": {"classes": classes}}, where)
    ours = [each if isinstance(each, str) else each["name"] for each in classes]
    theirs = checkpoint.meta.get("classes", ours)
    if len(theirs) == len(ours) and list(map(str.lower, theirs)) != list(map(str.lower, ours)):
        raise InputError(f"{where}: its classes are {', '.join(theirs)}, not {', '.join(ours)}")
    return settings


def reshaped(tensors: Mapping[str, Tensor], wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Sparse kernels in our axis order, and pointwise convolutions as linear layers."""
    order = _KERNEL_ORDERS[0]
    # Only the first kernel has unequal channel counts for sure, so it decides for all.
    first, goal = tensors.get(_FIRST_SPARSE_KERNEL), wanted.get(_FIRST_SPARSE_KERNEL)
    if first is not None and goal is not None and first.dim() == 5:
        order = next((o for o in _KERNEL_ORDERS if first.permute(o).shape == goal.shape), order)

    def fitted(key: str, tensor: Tensor) -> Tensor:
        if key.startswith("sparse.") and tensor.dim() == 5:
            return tensor.permute(order)
        pointwise = tensor.dim() > 2 and set(tensor.shape[2:]) == {1}
        return (
            tensor.flatten(1) if pointwise and key in wanted and wanted[key].dim() == 2 else tensor
        )

    return {key: fitted(key, tensor) for key, tensor in tensors.items()}


def _sign_of_old_coordinates(meta: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str | None:
    """Such weights load without complaint. The anchors tell best: they gave the width first."""
    config, version = re.sub(r"\s", "", meta.get("config", "")), meta.get("version", "")
    if "[1.6,3.9,1.56]" in config:
        return "its anchors give the width before the length"
    if version.startswith("0.") and "[3.9,1.6,1.56]" not in config:
        return f"written by version {version}"
    pillar_layer = tensors.get("encoder.linear.weight")
    if pillar_layer is not None and pillar_layer.shape[1:] == (9,):
        return "its pillars have nine features"
    return None
