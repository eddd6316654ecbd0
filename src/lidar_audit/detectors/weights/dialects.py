"""How other toolkits name and arrange the tensors of the same networks."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lidar_audit.detectors.layers.presets import kitti_classes

Rule = tuple[str, str | Callable[[re.Match[str]], str]]
"""A pattern at the start of their key, and ours in its place."""


@dataclass(frozen=True)
class Dialect:
    name: str
    marker: str  # a pattern that starts one of its keys, and none of another dialect's
    rules: tuple[Rule, ...]
    settings: Mapping[str, Any] = field(default_factory=dict)  # where its network differs

    def recognises(self, keys: Mapping[str, Any]) -> bool:
        return any(re.match(self.marker, key) for key in keys)

    def rename(self, key: str) -> str:
        for pattern, ours in self.rules:
            if re.match(pattern, key):
                return re.sub(pattern, ours, key, count=1)
        return key


def _layer(prefix: str, first: int = 0) -> Callable[[re.Match[str]], str]:
    """Our layers run convolution, norm, ReLU; theirs are units that count from `first`."""

    def ours(match: re.Match[str]) -> str:
        parts = match.groupdict()
        index = 3 * (int(parts.get("unit", first)) - first) + (parts["part"] != "conv")
        return f"{match.expand(prefix)}.{index}."

    return ours


def _counted_from_zero(prefix: str) -> Callable[[re.Match[str]], str]:
    return lambda match: f"{match.expand(prefix)}.{int(match['number']) - 1}."


_PART, _UNIT = r"\.(?P<part>conv|bn|norm)\.", r"(?P<unit>\d+)"
_FUSION = r"pts_voxel_encoder\.fusion_layer\."

MMDETECTION3D = Dialect(
    name="MMDetection3D",
    marker=r"(pts_)?bbox_head\.conv_reg\.",
    rules=(
        (r"voxel_encoder\.pfn_layers\.0\.", "encoder."),
        (r"(pts_)?middle_encoder\.conv_input\.", "sparse.entry."),
        (r"(pts_)?middle_encoder\.conv_out\.", "sparse.exit."),
        (
            r"(pts_)?middle_encoder\.encoder_layers\.encoder_layer(?P<number>\d)\.",
            _counted_from_zero("sparse.stages"),
        ),
        (r"(pts_)?backbone\.blocks\.", "network.blocks."),
        (r"(pts_)?neck\.deblocks\.", "network.neck."),
        (r"(pts_)?bbox_head\.conv_cls\.", "head.classify."),
        (r"(pts_)?bbox_head\.conv_reg\.", "head.regress."),
        (r"(pts_)?bbox_head\.conv_dir_cls\.", "head.orient."),
        (r"pts_voxel_encoder\.vfe_layers\.", "encoder.layers."),
        (_FUSION + r"lateral_convs\.(\d)\.conv\.", r"fusion.laterals.\1."),
        (_FUSION + r"img_transform\.", "fusion.from_image."),
        (_FUSION + r"pts_transform\.", "fusion.from_points."),
        (r"img_backbone\.conv1\.", "image.stem.0."),
        (r"img_backbone\.bn1\.", "image.stem.1."),
        (r"img_backbone\.layer(?P<number>\d)\.", _counted_from_zero("image.stages")),
        (r"img_neck\.lateral_convs\.(\d)" + _PART, _layer(r"image.laterals.\1")),
        (r"img_neck\.fpn_convs\.(\d)" + _PART, _layer(r"image.outputs.\1")),
    ),
)

_PREDICT = r"bbox_head\.conv_pred\."
MMDETECTION3D_3DSSD = Dialect(
    name="MMDetection3D",
    marker=_PREDICT,
    rules=(
        (
            rf"backbone\.SA_modules\.(\d)\.mlps\.(\d)\.layer{_UNIT}{_PART}",
            _layer(r"groupings.\1.scales.\2"),
        ),
        (rf"backbone\.aggregation_mlps\.(\d){_PART}", _layer(r"merges.\1")),
        (rf"bbox_head\.vote_module\.vote_conv\.0{_PART}", _layer("head.shift")),
        (r"bbox_head\.vote_module\.conv_out\.", "head.shift.3."),
        (
            rf"bbox_head\.vote_aggregation\.mlps\.(\d)\.layer{_UNIT}{_PART}",
            _layer(r"head.grouping.scales.\1"),
        ),
        (rf"{_PREDICT}shared_convs\.layer{_UNIT}{_PART}", _layer("head.shared")),
        (rf"{_PREDICT}cls_convs\.layer0{_PART}", _layer("head.classify")),
        (rf"{_PREDICT}reg_convs\.layer0{_PART}", _layer("head.regress")),
        (rf"{_PREDICT}conv_cls\.", "head.classify.3."),
        (rf"{_PREDICT}conv_reg\.", "head.regress.3."),
    ),
)

_PEDESTRIAN, _CYCLIST, _CAR = (anchor.model_dump() for anchor in kitti_classes())
_OPENPCDET_SETTINGS = {
    "point_features": "plain",
    "head": {
        "classes": [_CAR, _PEDESTRIAN, _CYCLIST],
        "placement": "edges",
        "match_across_classes": False,
        "best_anchor_floor": 0,
        "direction_offset": 0.78539,
        "average_frames": True,
        "suppress_across_classes": True,
        "candidates": 4096,
        "max_boxes": 500,
    },
}
_OPENPCDET_RULES: tuple[Rule, ...] = (
    (r"backbone_3d\.conv_input\.", "sparse.entry."),
    (r"backbone_3d\.conv_out\.", "sparse.exit."),
    (r"backbone_3d\.conv(?P<number>\d)\.", _counted_from_zero("sparse.stages")),
    (r"(dense_)?head\.conv_cls\.", "head.classify."),
    (r"(dense_)?head\.conv_box\.", "head.regress."),
    (r"(dense_)?head\.conv_dir_cls\.", "head.orient."),
)

OPENPCDET = Dialect(
    name="OpenPCDet",
    marker=r"dense_head\.conv_box\.",
    rules=(
        *_OPENPCDET_RULES,
        (r"vfe\.pfn_layers\.0\.", "encoder."),
        # Each of its blocks opens with a padding layer.
        (r"backbone_2d\.blocks\.(\d)\.(?P<number>\d+)\.", _counted_from_zero(r"network.blocks.\1")),
        (r"backbone_2d\.deblocks\.", "network.neck."),
    ),
    settings=_OPENPCDET_SETTINGS,
)

TORCH_POINTCLOUD = Dialect(
    name="torch-pointcloud",  # OpenPCDet's networks, under that package's names
    marker=r"head\.conv_box\.",
    rules=(
        *_OPENPCDET_RULES,
        (r"vfe\.pfn_layers\.0\.mlp\.lins\.0\.", "encoder.linear."),
        (r"vfe\.pfn_layers\.0\.mlp\.norms\.0\.", "encoder.norm."),
        (rf"backbone\.blocks\.(\d)\.{_UNIT}{_PART}", _layer(r"network.blocks.\1", first=1)),
        (rf"backbone\.deblocks\.(\d){_PART}", _layer(r"network.neck.\1")),
    ),
    settings=_OPENPCDET_SETTINGS,
)
