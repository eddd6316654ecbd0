"""Mirage's Eq. 1: what the surrogate proposes near the trigger, as a loss."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lidar_audit.attacks.mirage import Optimisation
from lidar_audit.detectors.layers.centre_head import Proposals

_GATE_SOFTNESS = 0.25  # metres


class Candidates(NamedTuple):
    """One scan's proposals for the target class."""

    boxes: Tensor  # (M, 7)
    logits: Tensor  # (M,)

    @classmethod
    def of(cls, proposals: Proposals, label: int) -> Candidates:
        return cls(proposals.boxes()[0], proposals.logits[0, :, label])

    def distances(self, goal: Tensor) -> Tensor:
        """`(M,)` metres from above."""
        return torch.linalg.vector_norm(self.boxes[:, :2] - goal[:2], dim=1)

    def best_score(self, goal: Tensor, gate: float) -> float:
        """Within the gate; 0 if nothing is proposed there."""
        return float((self.logits.sigmoid() * (self.distances(goal) < gate)).max())


def loss_terms(found: Candidates, goal: Tensor, settings: Optimisation) -> dict[str, Tensor]:
    """The weighted terms for the trigger's own `(7,)` box. Empty if nothing passes the gate."""
    distances = found.distances(goal)
    local = distances < settings.gate
    if not local.any():
        return {}
    by_distance = distances.argsort(stable=True)
    nearest, contenders = by_distance[0], torch.zeros_like(local)
    contenders[by_distance[: settings.nearest]] = True
    contenders[found.logits.masked_fill(~local, -torch.inf).argmax()] = True
    working_set = contenders & local
    if settings.density == "smooth":
        # Contenders outside the gate count a little, which is what draws them in.
        count = ((settings.gate - distances[contenders]) / _GATE_SOFTNESS).sigmoid().sum()
    else:
        count = working_set.sum()

    box = found.boxes[nearest]
    terms = {
        "classification": functional.softplus(-found.logits[nearest]),  # cross-entropy against 1
        "distance": distances[nearest],
        "centre": functional.smooth_l1_loss(box[:3], goal[:3]),
        "working_set": distances[working_set].mean(),
        "density": torch.exp(-count / 2),
    }
    if settings.shape_prior:
        terms["size"] = functional.smooth_l1_loss(box[3:6], goal[3:6])
        terms["overlap"] = 1 - _aligned_overlap(box, goal)
    return {name: term * getattr(settings.weights, name) for name, term in terms.items()}


def _aligned_overlap(box: Tensor, goal: Tensor) -> Tensor:
    """IoU from above, were `box` turned to the goal's heading. Heading bins have no gradient."""
    (x, y), cos, sin = box[:2] - goal[:2], goal[6].cos(), goal[6].sin()
    offset = torch.stack([cos * x + sin * y, cos * y - sin * x])
    low = torch.maximum(offset - box[3:5] / 2, -goal[3:5] / 2)
    high = torch.minimum(offset + box[3:5] / 2, goal[3:5] / 2)
    shared = (high - low).clamp(min=0).prod()
    return shared / (box[3:5].prod() + goal[3:5].prod() - shared)
