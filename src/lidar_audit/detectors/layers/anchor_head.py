"""The anchor head: its targets, losses and final boxes."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from lidar_audit.detectors.layers.anchors import (
    BACKGROUND,
    YAWS,
    AnchorClass,
    AnchorGrid,
    Matching,
    assign,
    decode,
    directed,
    direction_bins,
    encode,
)
from lidar_audit.detectors.layers.bev import BevFeatures
from lidar_audit.geometry.boxes import wrap_angle
from lidar_audit.geometry.overlap import suppress
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Detections
from lidar_audit.records.sample import Sample
from lidar_audit.support.settings import Settings

_FOCAL_ALPHA = 0.25
_BOX_WEIGHT, _DIRECTION_WEIGHT = 2.0, 0.2
_BALANCED_POSITIVE_WEIGHT = 1.5


class HeadSettings(Settings):
    classes: tuple[AnchorClass, ...] = Field(min_length=1)
    placement: Literal["centres", "edges"] = "centres"
    match_across_classes: bool = False
    rotated_matching: bool = False
    # An object also claims its best anchors if they reach this IoU; by default its class's
    # `negative_iou`. A halved car reaches 0.25, so at that default it trains as background.
    best_anchor_floor: float | None = Field(None, ge=0, le=1)
    best_anchor_tie: float = Field(0, ge=0, le=1)  # at 0, rounding decides between equal anchors
    # `balanced` is VoxelNet's: cross-entropy averaged over positives and over background apart.
    class_loss: Literal["focal", "balanced"] = "focal"
    direction_offset: float | None = -math.pi / 2  # with none, the yaw is regressed outright
    average_frames: bool = False  # divide by each frame's own positives, not by the batch's
    min_score: float = Field(0.1, gt=0, lt=1)
    candidates: int = Field(100, ge=1)  # anchors that enter suppression
    suppression_iou: float = Field(0.01, ge=0, le=1)
    suppress_across_classes: bool = False
    max_boxes: int = Field(50, ge=1)


class Targets(NamedTuple):
    """Anchors are numbered through the whole batch."""

    positives: Ints  # (K,)
    labels: Ints  # (K,)
    residuals: Floats  # (K, 7) float32
    directions: Ints  # (K,)
    background: Mask  # (anchors,)
    weights: Floats  # (samples,) float32: on each sample's summed losses
    matched: list[Mask]  # per sample, (M,)
    owners: Ints  # (K,): each positive's box within its sample


class AnchorHead(nn.Module):
    """Three 1 x 1 convolutions. Those for boxes run only at the anchors that need them."""

    def __init__(self, channels: int, settings: HeadSettings) -> None:
        super().__init__()
        self.settings = settings
        self.names = np.array([anchor.name for anchor in settings.classes])
        self.per_cell = len(self.names) * len(YAWS)
        self.classify = nn.Conv2d(channels, self.per_cell * len(self.names), 1)
        self.regress = nn.Conv2d(channels, self.per_cell * 7, 1)
        has_bins = settings.direction_offset is not None
        self.orient = nn.Conv2d(channels, self.per_cell * 2, 1) if has_bins else None
        for conv, bias in ((self.classify, _logit(0.01)), (self.regress, 0), (self.orient, 0)):
            if conv and conv.bias is not None:
                nn.init.normal_(conv.weight, std=0.01)
                nn.init.constant_(conv.bias, bias)
        floor = settings.best_anchor_floor
        limits = [
            (c.positive_iou, c.negative_iou, c.negative_iou if floor is None else floor)
            for c in settings.classes
        ]
        self.matching = Matching(
            np.array(limits, np.float32),
            float(settings.best_anchor_tie),
            settings.match_across_classes,
            settings.rotated_matching,
        )

    def class_logits(self, features: BevFeatures) -> Tensor:
        """`(anchors, classes)`."""
        return features.project(self.classify).view(-1, len(self.names))

    def box_outputs(self, features: BevFeatures, anchors: Tensor) -> tuple[Tensor, Tensor | None]:
        """`(K, 7)` residuals and `(K, 2)` direction logits, if any, of `(K,)` anchors."""
        rows = features.at(anchors // self.per_cell)
        own = torch.arange(len(anchors), device=anchors.device) * self.per_cell
        own += anchors % self.per_cell

        def output(conv: nn.Conv2d, width: int) -> Tensor:
            values = functional.linear(rows, conv.weight.flatten(1), conv.bias)
            return values.view(-1, width).index_select(0, own)

        return output(self.regress, 7), output(self.orient, 2) if self.orient else None

    def targets(self, samples: Sequence[Sample], grids: Sequence[AnchorGrid]) -> Targets:
        parts, matched, counts = [], [], []
        for index, (sample, grid) in enumerate(zip(samples, grids, strict=True)):
            owner = assign(
                grid,
                np.concatenate([sample.boxes, sample.cut_boxes], dtype=np.float32),
                np.concatenate([sample.labels, sample.cut_labels], dtype=np.int64),
                len(sample.boxes),
                self.matching,
            )
            positives = np.flatnonzero(owner >= 0)
            owners = owner[positives]
            pairs = sample.labels[owners], sample.boxes[owners], grid.boxes(positives)
            parts.append((positives + index * len(owner), *pairs, owner == BACKGROUND, owners))
            matched.append(np.bincount(owners, minlength=len(sample.boxes)) > 0)
            counts.append(max(len(positives), 1))
        positives, labels, boxes, anchors, background, owners = map(
            np.concatenate, zip(*parts, strict=True)
        )
        divisors = np.multiply(counts, len(counts)) if self.settings.average_frames else sum(counts)
        return Targets(
            positives,
            labels,
            encode(boxes, anchors).astype(np.float32),
            direction_bins(boxes[:, 6], self.settings.direction_offset or 0),
            background,
            np.full(len(counts), 1 / divisors, np.float32),
            matched,
            owners,
        )

    def losses(self, features: BevFeatures, targets: Targets) -> dict[str, Tensor]:
        logits = self.class_logits(features)
        positives, background, per_sample = (
            torch.from_numpy(array).to(logits.device)
            for array in (targets.positives, targets.background[:, None], targets.weights)
        )
        weights = per_sample.repeat_interleave(len(logits) // len(per_sample))[:, None]
        if self.settings.class_loss == "focal":
            on_background = (1 - _FOCAL_ALPHA) * (_focal(logits) * (background * weights)).sum()
        else:
            on_background = (functional.softplus(logits) * background).sum() / background.sum()
        own_weights, own = weights[positives], self.anchor_losses(features, logits, targets)
        terms = {name: (values * own_weights).sum() for name, values in own.items()}
        return terms | {"class": on_background + terms["class"]}

    def anchor_losses(
        self, features: BevFeatures, logits: Tensor, targets: Targets
    ) -> dict[str, Tensor]:
        """`(K, any)` values of each term, at the positive anchors."""
        positives, labels, wanted, directions = (
            torch.from_numpy(array).to(logits.device) for array in targets[:4]
        )
        chosen = logits.index_select(0, positives)
        is_class = functional.one_hot(labels.long(), len(self.names)).bool()
        residuals, direction_logits = self.box_outputs(features, positives)
        error, yaw_error = (residuals - wanted).split([6, 1], dim=1)
        # With direction bins the yaw need only be right up to a half turn; without, a whole one.
        yaw_error = yaw_error.sin() if self.orient else (yaw_error + math.pi) % math.tau - math.pi
        error = torch.cat([error, yaw_error], dim=1)

        if self.settings.class_loss == "focal":
            on_objects = torch.where(
                is_class, _FOCAL_ALPHA * _focal(-chosen), (1 - _FOCAL_ALPHA) * _focal(chosen)
            )
            terms = {"class": on_objects, "box": _BOX_WEIGHT * _smooth_l1(error, beta=1 / 9)}
        else:
            signed = torch.where(is_class, -chosen, chosen)
            on_objects = _BALANCED_POSITIVE_WEIGHT * functional.softplus(signed)
            terms = {"class": on_objects, "box": _smooth_l1(error, beta=1)}
        if direction_logits is not None:
            wrong = functional.cross_entropy(direction_logits, directions, reduction="none")
            terms["direction"] = _DIRECTION_WEIGHT * wrong[:, None]
        return terms

    def detections(self, features: BevFeatures, grid: AnchorGrid) -> Detections:
        """The final boxes of one scan."""
        settings = self.settings
        logits = self.class_logits(features).cpu().numpy()
        anchors = _best_rows(logits, _logit(settings.min_score), settings.candidates)
        scores = torch.from_numpy(logits[anchors]).double().sigmoid().numpy()
        index = torch.from_numpy(anchors).to(self.regress.weight.device)
        residuals, direction_logits = self.box_outputs(features, index)
        boxes = decode(residuals.cpu().numpy(), grid.boxes(anchors))
        if direction_logits is not None and settings.direction_offset is not None:
            bins = direction_logits.argmax(1).cpu().numpy()
            boxes[:, 6] = directed(boxes[:, 6], bins, settings.direction_offset)
        boxes[:, 6] = wrap_angle(boxes[:, 6])

        kept = np.zeros(scores.shape, np.bool_)
        if settings.suppress_across_classes:
            survivors = suppress(boxes, settings.suppression_iou)
            kept[survivors, scores[survivors].argmax(1)] = True
        else:
            for label, column in enumerate(scores.T):
                ranked = np.argsort(-column, kind="stable")[: np.sum(column > settings.min_score)]
                kept[ranked[suppress(boxes[ranked], settings.suppression_iou)], label] = True
        rows, labels = np.nonzero(kept)
        found = Detections(boxes[rows], scores[rows, labels], self.names[labels])
        return found[np.argsort(-found.scores, kind="stable")[: settings.max_boxes]]


def _best_rows(logits: Floats, floor: float, count: int) -> Ints:
    """Up to `count` of those with a class above `floor`, best first, and the earlier of equals."""
    best = reduce(np.maximum, logits.T)  # Much quicker than a maximum along so short an axis.
    rows = np.flatnonzero(best > floor)
    if len(rows) > count:
        rows = rows[best[rows] >= np.partition(best[rows], -count)[-count]]
    return rows[np.argsort(-best[rows], kind="stable")[:count]]


def _focal(logits: Tensor) -> Tensor:
    """The focal loss at gamma 2 of logits that should be low, before the class weight."""
    return logits.sigmoid().square() * functional.softplus(logits)


def _smooth_l1(error: Tensor, beta: float) -> Tensor:
    return functional.smooth_l1_loss(error, torch.zeros_like(error), reduction="none", beta=beta)


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))
