"""3DSSD's head: candidates shifted towards object centres, each predicting one box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from lidar_audit.detectors.layers.rows import perceptron
from lidar_audit.detectors.layers.set_abstraction import Cloud, Focus, Grouping, Scale
from lidar_audit.geometry.boxes import UNIT_CORNERS, containing_box, corners, rotate, wrap_angle
from lidar_audit.geometry.overlap import suppress
from lidar_audit.records.arrays import Floats, Mask
from lidar_audit.records.frame import Detections
from lidar_audit.records.sample import Sample
from lidar_audit.support.settings import Settings

_BINS = 12
_BIN = 2 * math.pi / _BINS
_MAX_SHIFT = (3.0, 3.0, 2.0)  # metres
_MIN_SIZE = 0.1
_POSITIVE_RADIUS = 10.0  # metres from a box's top centre
_SEED_MARGIN = np.array([0, 0, -0.05, 0.1, 0.1, 0.1, 0])  # a box grown and lowered, for the shift


class CentreHeadSettings(Settings):
    classes: tuple[str, ...] = Field(("Car",), min_length=1)
    candidates: int = Field(256, ge=1)
    shift_channels: int = Field(128, ge=1)
    scales: tuple[Scale, ...] = Field(
        (
            Scale(radius=4.8, neighbours=16, channels=(256, 256, 512)),
            Scale(radius=6.4, neighbours=32, channels=(256, 512, 1024)),
        ),
        min_length=1,
    )
    shared_channels: tuple[PositiveInt, ...] = Field((512, 128), min_length=1)
    smooth_l1_beta: float = Field(1, gt=0)
    min_score: float = Field(0, ge=0, lt=1)
    suppression_iou: float = Field(0.1, ge=0, le=1)
    max_boxes: int = Field(100, ge=1)


class Proposals(NamedTuple):
    """One row for each candidate of each scan."""

    seeds: Tensor  # (B, M, 3)
    shifts: Tensor  # (B, M, 3), before the clamp
    candidates: Tensor  # (B, M, 3)
    logits: Tensor  # (B, M, classes)
    values: Tensor  # (B, M, 30): centre offset, half size, heading logits, heading residuals

    def boxes(self) -> Tensor:
        """`(B, M, 7)`."""
        return _decode(self.candidates, self.values, self.values[..., 6 : 6 + _BINS].argmax(-1))


def _decode(candidates: Tensor, values: Tensor, bins: Tensor) -> Tensor:
    yaw = (bins[..., None] + values[..., 6 + _BINS :].gather(-1, bins[..., None])) * _BIN
    sizes = (2 * values[..., 3:6]).clamp(min=_MIN_SIZE)
    return torch.cat([candidates + values[..., :3], sizes, yaw], dim=-1)


class _Targets(NamedTuple):
    """Flat over the batch."""

    boxes: Floats  # (B * M, 7): around each candidate, where it is positive
    positive: Mask
    counted: Mask  # positive or negative
    centreness: Floats  # (B * M, classes)
    seed_goals: Floats  # (B * M, 3): the centre of the box around each seed
    seed_inside: Mask


class CentreHead(nn.Module):
    def __init__(self, channels: int, settings: CentreHeadSettings, momentum: float) -> None:
        super().__init__()

        def branch(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
            layers = perceptron(inputs, hidden, momentum=momentum, bias=True)
            return layers.append(nn.Linear(hidden, outputs))

        self.settings, width = settings, settings.shared_channels[-1]
        self.shift = branch(channels, settings.shift_channels, 3)
        self.grouping = Grouping(channels, settings.scales, False, momentum)
        self.shared = perceptron(
            self.grouping.out_channels, *settings.shared_channels, momentum=momentum, bias=True
        )
        self.classify = branch(width, width, len(settings.classes))
        self.regress = branch(width, width, 6 + 2 * _BINS)

    @property
    def reach(self) -> float:
        """Metres from above, from a candidate to the farthest point that it depends on."""
        return max(self.grouping.radius, math.hypot(*_MAX_SHIFT[:2]))

    def forward(self, cloud: Cloud, focus: Focus | None = None) -> Proposals:
        """With a `focus`, of the wanted candidates alone."""
        seeds, features = (part[:, : self.settings.candidates] for part in cloud)
        shifts = self.shift(features.flatten(0, 1)).view_as(seeds)
        limit = seeds.new_tensor(_MAX_SHIFT)
        candidates = seeds + shifts.clamp(-limit, limit)
        if focus:
            near = focus.distances(candidates) <= focus.wanted
            seeds, shifts, candidates = seeds[:, near], shifts[:, near], candidates[:, near]
        rows = self.shared(self.grouping(cloud, candidates))
        logits, values = (
            b(rows).unflatten(0, seeds.shape[:2]) for b in (self.classify, self.regress)
        )
        return Proposals(seeds, shifts, candidates, logits, values)

    def losses(
        self, proposals: Proposals, samples: Sequence[Sample]
    ) -> tuple[dict[str, Tensor], list[Mask]]:
        """The seven losses, and for each sample the boxes that hold a positive candidate."""
        places = (part.detach().cpu().numpy() for part in (proposals.seeds, proposals.candidates))
        parts, matched = zip(*map(self._targets, samples, *places, strict=True), strict=True)
        targets = _Targets(*map(np.concatenate, zip(*parts, strict=True)))
        boxes, positive, counted, centreness, goals, inside = (
            torch.from_numpy(array).to(proposals.seeds.device) for array in targets
        )
        seeds, shifts, candidates, logits, values = (part.flatten(0, 1) for part in proposals)
        boxes, candidates, values = boxes[positive], candidates[positive], values[positive]
        turns = (boxes[:, 6] / _BIN + 0.5) % _BINS
        bins = turns.long().clamp(max=_BINS - 1)
        residuals = values[:, 6 + _BINS :].gather(1, bins[:, None])[:, 0]

        def mean(losses: Tensor) -> Tensor:
            return losses.sum() / max(len(losses), 1)

        def smooth(actual: Tensor, wanted: Tensor) -> Tensor:
            beta = self.settings.smooth_l1_beta
            return mean(functional.smooth_l1_loss(actual, wanted, reduction="none", beta=beta))

        class_losses = functional.binary_cross_entropy_with_logits(
            logits, centreness, reduction="none"
        )
        terms = {
            "centreness": mean(class_losses[counted].flatten()),
            "centre": smooth(values[:, :3], boxes[:, :3] - candidates),
            "heading bin": mean(
                functional.cross_entropy(values[:, 6 : 6 + _BINS], bins, reduction="none")
            ),
            "heading residual": smooth(residuals, turns - bins - 0.5),
            "size": smooth(values[:, 3:6], boxes[:, 3:6] / 2),
            "corners": smooth(
                _corners(_decode(candidates.detach(), values, bins)), _corners(boxes)
            ),
            "shift": smooth(shifts[inside], (goals - seeds.detach())[inside]),
        }
        return terms, list(matched)

    def _targets(self, sample: Sample, seeds: Floats, candidates: Floats) -> tuple[_Targets, Mask]:
        # Index -1, which stands for no box, picks the spare last row.
        all_boxes = np.vstack([sample.boxes, np.ones(7)]).astype(np.float32)
        owner = containing_box(candidates, sample.boxes)
        boxes, halves = all_boxes[owner], all_boxes[owner, 3:6] / 2
        offsets = np.abs(rotate(candidates - boxes[:, :3], -boxes[:, 6]))
        to_top = candidates - boxes[:, :3] - halves * [0, 0, 1]
        positive = (owner >= 0) & (np.linalg.norm(to_top, axis=1) < _POSITIVE_RADIUS)
        negative = (owner < 0) & (containing_box(candidates, sample.cut_boxes) < 0)
        centreness = np.zeros((len(owner), len(self.settings.classes)), np.float32)
        ratios = ((halves - offsets) / (halves + offsets)).clip(min=0)
        centreness[positive, sample.labels[owner[positive]]] = np.cbrt(
            ratios[positive].prod(axis=1)
        )
        seed_owner = containing_box(seeds, sample.boxes + _SEED_MARGIN)
        goals = all_boxes[seed_owner, :3]
        targets = _Targets(boxes, positive, positive | negative, centreness, goals, seed_owner >= 0)
        return targets, np.bincount(owner[positive], minlength=len(sample.boxes)) > 0

    def detections(self, proposals: Proposals) -> Detections:
        """The final boxes of a batch of one scan. Overlap is judged on upright hulls."""
        settings = self.settings
        scores, labels = (part.cpu().numpy() for part in proposals.logits[0].sigmoid().max(1))
        boxes = proposals.boxes()[0].double().cpu().numpy()
        boxes[:, 6] = wrap_angle(boxes[:, 6])
        found = Detections(boxes, scores.astype(np.float64), np.array(settings.classes)[labels])
        found = found[np.argsort(-scores, kind="stable")]
        hulls = np.c_[
            found.boxes[:, :3], np.ptp(corners(found.boxes), axis=1), np.zeros(len(found))
        ]
        kept = np.zeros(len(found), np.bool_)
        for name in settings.classes:
            rows = np.flatnonzero((found.names == name) & (found.scores >= settings.min_score))
            kept[rows[suppress(hulls[rows], settings.suppression_iou)]] = True
        return found[np.flatnonzero(kept)[: settings.max_boxes]]


def _corners(boxes: Tensor) -> Tensor:
    """`(K, 8, 3)`, with gradients."""
    x, y, z = (boxes.new_tensor(UNIT_CORNERS) * boxes[:, None, 3:6]).unbind(2)
    cos, sin = boxes[:, 6:].cos(), boxes[:, 6:].sin()
    return torch.stack([cos * x - sin * y, sin * x + cos * y, z], dim=2) + boxes[:, None, :3]
