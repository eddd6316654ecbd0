"""Weights on disk: our own model files, and other toolkits' checkpoints."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
from torch import Tensor, nn

from lidar_audit.detectors.weights.pickles import read_pickled
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import atomic

MODEL_FORMAT = 1
_HEADER = "lidar_audit"


class Checkpoint(NamedTuple):
    tensors: dict[str, Tensor]
    header: dict[str, Any]  # empty in another toolkit's file
    meta: dict[str, Any]  # what MMDetection3D noted: `classes`, `version` and `config`


def write_checkpoint(path: Path, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    packed = {key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}
    text = json.dumps({"format": MODEL_FORMAT, **header}, sort_keys=True)
    with atomic(path) as draft:
        draft.write_bytes(safetensors.torch.save(packed, {_HEADER: text}))


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a safetensors or PyTorch file. No code in it is ever run."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"
    try:
        checkpoint = _read_safetensors(path) if is_safetensors else _read_pytorch(path)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise InputError(
            f"{path}: not a readable safetensors or PyTorch checkpoint ({type(error).__name__})"
        ) from error
    if checkpoint.header.get("format", 0) > MODEL_FORMAT:
        raise InputError(f"{path}: written by a newer lidar-audit; upgrade to read it")
    return checkpoint


def fill(module: nn.Module, tensors: Mapping[str, Tensor], where: str) -> None:
    """Load every tensor, or refuse: a key or shape that does not fit is never skipped."""
    wanted = module.state_dict()
    faults = [f"it has an unexpected '{key}'" for key in tensors if key not in wanted]
    for key, tensor in wanted.items():
        if key not in tensors:
            faults.append(f"it lacks '{key}'")
        elif tensors[key].shape != tensor.shape:
            faults.append(f"'{key}' is {tuple(tensors[key].shape)}, not {tuple(tensor.shape)}")
        elif not tensors[key].isfinite().all():
            faults.append(f"'{key}' holds values that are not finite")
    if faults:
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        raise InputError(f"{where}: {faults[0]}{more}")
    module.load_state_dict(tensors)


def _read_safetensors(path: Path) -> Checkpoint:
    with safetensors.safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {}).get(_HEADER, "{}"))
    return Checkpoint(safetensors.torch.load(path.read_bytes()), header, {})


def _read_pytorch(path: Path) -> Checkpoint:
    content = read_pickled(path)
    tensors = dict(content.get("state_dict", content.get("model_state", content)))
    if not all(isinstance(tensor, Tensor) for tensor in tensors.values()):
        raise TypeError("no table of tensors")
    meta = content.get("meta", {})
    notes = {
        "classes": meta.get("dataset_meta", {}).get("classes", meta.get("CLASSES")),
        "version": meta.get("mmdet3d_version"),
        "config": meta.get("config", meta.get("cfg")),
    }
    return Checkpoint(
        tensors, {}, {k: v for k, v in notes.items() if isinstance(v, str | list | tuple)}
    )
