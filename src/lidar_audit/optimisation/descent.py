"""Phase 2 of Mirage's Algorithm 1: gradient descent on the trigger's coordinates."""

import math
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from lidar_audit.attacks.clean_label import CleanLabelAttack
from lidar_audit.attacks.mirage import Optimisation
from lidar_audit.detectors.layers.set_abstraction import Focus
from lidar_audit.detectors.models.ssd3d import Ssd3d
from lidar_audit.geometry.boxes import bottoms, rotate
from lidar_audit.optimisation.objective import Candidates, loss_terms
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.trigger import Descent, Pass, Pattern
from lidar_audit.support.errors import InputError, TrainingDivergedError
from lidar_audit.support.progress import log, track
from lidar_audit.support.randomness import generator
from lidar_audit.training.batches import Batches
from lidar_audit.training.snapshots import read_snapshot, write_snapshot

_DECIMALS = 6
_FARTHEST_OFFSET = 4.0  # metres from a candidate to its box, whose centre must pass the gate


class Problem:
    """The loss of each step, as a function of the trigger's coordinates."""

    def __init__(
        self,
        surrogate: Ssd3d,
        frames: Frames,
        attack: CleanLabelAttack,
        settings: Optimisation,
        seed: int,
    ) -> None:
        self.surrogate = surrogate.eval().requires_grad_(False)
        self.attack, self.settings, self.seed = attack, settings, seed
        self.label = surrogate.classes.index(attack.target)
        recipe = Recipe(frames_per_step=1, augmentation=settings.augmentation)
        self.batches = Batches(frames, [attack.target], surrogate.bounds, recipe, seed)
        self.like = next(surrogate.parameters())
        self.start = self.like.new_tensor(attack.random_points())

    def terms(self, xyz: Tensor | None, step: int) -> dict[str, Tensor]:
        """For `(points, 3)` coordinates, or for the scene alone. Empty for a step to skip."""
        [(sample, _, _)] = self.batches[step]
        if not len(sample.boxes):
            return {}
        host, attack = sample.boxes[0], self.attack
        goal = np.r_[attack.centre(host), attack.size, host[6]]
        if attack.height == "released":  # While optimising, that code sinks it halfway.
            goal[2] = bottoms(host)
        points = self.like.new_tensor(self.surrogate.draw(sample.points)[0])
        # It comes after the draw, so that none of it is lost there.
        trigger = points[:0] if xyz is None else self._placed(xyz, goal, step)
        focus = self._focus(trigger.detach(), goal) if points.is_cpu else None
        found = Candidates.of(self.surrogate(torch.cat([points, trigger])[None], focus), self.label)
        return loss_terms(found, self.like.new_tensor(goal), self.settings)

    def _focus(self, trigger: Tensor, goal: Floats) -> Focus:
        spread = np.linalg.norm(trigger[:, :2].numpy() - goal[:2], axis=1).max(initial=0)
        wanted = math.inf if self.settings.exact else self.settings.gate + _FARTHEST_OFFSET
        return Focus(trigger.new_tensor(goal[:2]), float(spread), wanted)

    def _placed(self, xyz: Tensor, goal: Floats, step: int) -> Tensor:
        count = self.attack.deployed_points
        jitter = generator(self.seed, "jitter", step).normal(0, self.settings.jitter, (count, 3))
        turned = (xyz - xyz.mean(dim=0)) @ xyz.new_tensor(rotate(np.eye(3), goal[6]))
        rows = torch.cat([turned, self.start[:, 3:]], dim=1)
        copies = rows.repeat(-(-count // len(rows)), 1)[:count]
        return copies + xyz.new_tensor(np.pad(jitter + goal[:3], ((0, 0), (0, 1))))


def descend(problem: Problem, snapshot: Path | None = None) -> Descent:
    """Optimise from the random start. A run that finds `snapshot` goes on from its last pass."""
    settings, frames = problem.settings, len(problem.batches.frames)
    xyz = problem.start[:, :3].clone().requires_grad_()
    optimiser = torch.optim.RAdam([xyz], settings.learning_rate)
    passes = _restore(snapshot, xyz, optimiser) if snapshot else []

    def settled() -> bool:
        gradient = passes[-1].gradient if passes else None
        return gradient is not None and gradient < settings.stop_below

    while len(passes) < settings.passes and not settled():
        steps = range(len(passes) * frames, (len(passes) + 1) * frames)
        passes.append(last := _one_pass(problem, xyz, optimiser, steps))
        if last.loss is None:
            raise InputError(
                f"the surrogate proposed nothing within {settings.gate:g} m of the trigger in any "
                f"of {frames} frames; train it for longer"
            )
        log.info("  pass %d of %d: loss %.3f", len(passes), settings.passes, last.loss)
        if snapshot:
            header = {"passes": [each.model_dump() for each in passes]}
            write_snapshot(snapshot, {"xyz": xyz, **optimiser.state[xyz]}, header)

    with torch.no_grad():
        bare = filter(None, (problem.terms(None, step) for step in range(frames)))
        bare_losses = [float(sum(terms.values())) for terms in bare]
        final = torch.cat([xyz - xyz.mean(dim=0), problem.start[:, 3:]], dim=1)
    return Descent(
        start=_pattern(problem.start),
        pattern=_pattern(final),
        frames=frames,
        passes=passes,
        stopped_early=len(passes) < settings.passes,
        loss_without_trigger=fmean(bare_losses) if bare_losses else None,
    )


def _one_pass(
    problem: Problem, xyz: Tensor, optimiser: torch.optim.Optimizer, steps: range
) -> Pass:
    seen: list[dict[str, float]] = []
    gradients = []
    for step in track(steps, "optimising", len(steps)):
        if not (terms := problem.terms(xyz, step)):
            continue
        optimiser.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        norm = torch.nn.utils.clip_grad_norm_(xyz, problem.settings.gradient_clip)
        if xyz.grad is None or not norm.isfinite():
            raise TrainingDivergedError(
                f"the trigger diverged at step {step + 1}; lower optimisation.learning_rate"
            )
        optimiser.step()
        gradients.append(float(xyz.grad.abs().sum()))
        seen.append({name: term.item() for name, term in terms.items()})
    return Pass(
        steps=len(steps),
        skipped=len(steps) - len(seen),
        terms={name: fmean(each[name] for each in seen) for name in (seen[0] if seen else ())},
        gradient=fmean(gradients) if gradients else None,
    )


def _restore(path: Path, xyz: Tensor, optimiser: torch.optim.Optimizer) -> list[Pass]:
    if not (found := read_snapshot(path)):
        return []
    tensors, header = found
    xyz.detach().copy_(tensors.pop("xyz"))
    optimiser.load_state_dict({**optimiser.state_dict(), "state": {0: tensors}})
    return [Pass(**each) for each in header["passes"]]


def _pattern(points: Tensor) -> Pattern:
    return tuple(map(tuple, points.double().cpu().numpy().round(_DECIMALS).tolist()))
