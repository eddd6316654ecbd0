"""The anchor head: its targets, losses and final boxes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from lidar_audit.detectors.anchors import (
    BACKGROUND,
    YAWS,
    AnchorClass,
    AnchorGrid,
    assign,
    decode,
    encode,
)
from lidar_audit.detectors.bev import BevFeatures
from lidar_audit.geometry.boxes import wrap_angle
from lidar_audit.geometry.overlap import suppress
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Detections
from lidar_audit.records.sample import Sample
from lidar_audit.support.settings import Settings

_FOCAL_ALPHA = 0.25
_BOX_WEIGHT, _DIRECTION_WEIGHT = 2.0, 0.2


class HeadSettings(Settings):
    classes: tuple[AnchorClass, ...] = Field(min_length=1)
    # An object also claims its best anchors if they reach this IoU; by default its class's
    # `negative_iou`. A halved car reaches 0.25, so at that default it trains as background.
    best_anchor_floor: float | None = Field(None, ge=0, le=1)
    best_anchor_tie: float = Field(0, ge=0, le=1)  # at 0, rounding decides between equal anchors
    min_score: float = Field(0.1, gt=0, lt=1)
    candidates: int = Field(100, ge=1)  # anchors that enter suppression
    suppression_iou: float = Field(0.01, ge=0, le=1)
    max_boxes: int = Field(50, ge=1)


class Targets(NamedTuple):
    """Anchors are numbered through the whole batch."""

    positives: Ints  # (K,)
    labels: Ints  # (K,)
    residuals: Floats  # (K, 7) float32
    directions: Ints  # (K,)
    background: Mask  # (anchors,)
    divisor: int
    matched: list[Mask]  # per sample, (M,)


class AnchorHead(nn.Module):
    """Three 1 x 1 convolutions. Those for boxes run only at the anchors that need them."""

    def __init__(self, channels: int, settings: HeadSettings) -> None:
        super().__init__()
        self.settings = settings
        self.names = np.array([anchor.name for anchor in settings.classes])
        self.per_cell = len(self.names) * len(YAWS)
        self.classify = nn.Conv2d(channels, self.per_cell * len(self.names), 1)
        self.regress = nn.Conv2d(channels, self.per_cell * 7, 1)
        self.orient = nn.Conv2d(channels, self.per_cell * 2, 1)
        for conv, bias in ((self.classify, _logit(0.01)), (self.regress, 0), (self.orient, 0)):
            assert conv.bias is not None
            nn.init.normal_(conv.weight, std=0.01)
            nn.init.constant_(conv.bias, bias)
        floor = settings.best_anchor_floor
        self._limits = np.array(
            [
                (c.positive_iou, c.negative_iou, c.negative_iou if floor is None else floor)
                for c in settings.classes
            ],
            np.float32,
        )

    def class_logits(self, features: BevFeatures) -> Tensor:
        """`(anchors, classes)`."""
        return features.project(self.classify).view(-1, len(self.names))

    def box_outputs(self, features: BevFeatures, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """`(K, 7)` residuals and `(K, 2)` direction logits of `(K,)` anchors."""
        rows = features.at(anchors // self.per_cell)
        own = torch.arange(len(anchors), device=anchors.device) * self.per_cell
        own += anchors % self.per_cell

        def output(conv: nn.Conv2d, width: int) -> Tensor:
            values = functional.linear(rows, conv.weight.flatten(1), conv.bias)
            return values.view(-1, width).index_select(0, own)

        return output(self.regress, 7), output(self.orient, 2)

    def targets(self, samples: Sequence[Sample], grids: Sequence[AnchorGrid]) -> Targets:
        parts, matched, divisor = [], [], 0
        for index, (sample, grid) in enumerate(zip(samples, grids, strict=True)):
            owner = assign(
                grid,
                np.concatenate([sample.boxes, sample.cut_boxes], dtype=np.float32),
                np.concatenate([sample.labels, sample.cut_labels], dtype=np.int64),
                len(sample.boxes),
                self._limits,
                self.settings.best_anchor_tie,
            )
            positives = np.flatnonzero(owner >= 0)
            owners = owner[positives]
            pairs = sample.labels[owners], sample.boxes[owners], grid.boxes(positives)
            parts.append((positives + index * len(owner), *pairs, owner == BACKGROUND))
            matched.append(np.bincount(owners, minlength=len(sample.boxes)) > 0)
            divisor += max(len(positives), 1)
        positives, labels, boxes, anchors, background = map(
            np.concatenate, zip(*parts, strict=True)
        )
        residuals, directions = encode(boxes, anchors)
        return Targets(
            positives,
            labels,
            residuals.astype(np.float32),
            directions,
            background,
            divisor,
            matched,
        )

    def losses(self, features: BevFeatures, targets: Targets) -> dict[str, Tensor]:
        logits = self.class_logits(features)
        positives, labels, wanted, directions, background = (
            torch.from_numpy(array).to(logits.device) for array in targets[:5]
        )
        chosen = logits.index_select(0, positives)
        is_class = functional.one_hot(labels.long(), len(self.names)).bool()
        focal = (1 - _FOCAL_ALPHA) * (_focal(logits) * background[:, None]).sum() + torch.where(
            is_class, _FOCAL_ALPHA * _focal(-chosen), (1 - _FOCAL_ALPHA) * _focal(chosen)
        ).sum()

        residuals, direction_logits = self.box_outputs(features, positives)
        error = residuals - wanted
        error = torch.cat([error[:, :6], error[:, 6:].sin()], dim=1)
        box = functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="sum", beta=1 / 9)
        direction = functional.cross_entropy(direction_logits, directions, reduction="sum")
        return {
            "class": focal / targets.divisor,
            "box": _BOX_WEIGHT * box / targets.divisor,
            "direction": _DIRECTION_WEIGHT * direction / targets.divisor,
        }

    def detections(self, features: BevFeatures, grid: AnchorGrid) -> Detections:
        """The final boxes of one scan."""
        settings = self.settings
        logits = self.class_logits(features).cpu().numpy()
        # An anchor below the floor in every class gives no box, so it need not be ranked.
        anchors = np.unique(np.flatnonzero(logits > _logit(settings.min_score)) // len(self.names))
        anchors = anchors[np.argsort(-logits[anchors].max(1), kind="stable")[: settings.candidates]]
        scores = 1 / (1 + np.exp(-logits[anchors].astype(np.float64)))
        outputs = self.box_outputs(
            features, torch.from_numpy(anchors).to(self.regress.weight.device)
        )
        residuals, direction_logits = (output.cpu().numpy() for output in outputs)
        boxes = decode(residuals, direction_logits.argmax(1), grid.boxes(anchors))
        boxes[:, 6] = wrap_angle(boxes[:, 6])

        kept = np.zeros(scores.shape, np.bool_)
        for label, column in enumerate(scores.T):
            ranked = np.argsort(-column, kind="stable")[: np.sum(column > settings.min_score)]
            kept[ranked[suppress(boxes[ranked], settings.suppression_iou)], label] = True
        rows, labels = np.nonzero(kept)
        found = Detections(boxes[rows], scores[rows, labels], self.names[labels])
        return found[np.argsort(-found.scores, kind="stable")[: settings.max_boxes]]


def _focal(logits: Tensor) -> Tensor:
    """The focal loss at gamma 2 of logits that should be low, before the class weight."""
    return logits.sigmoid().square() * functional.softplus(logits)


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
