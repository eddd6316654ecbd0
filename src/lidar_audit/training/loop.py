"""The training loop of every detector."""

import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import torch

from lidar_audit.detectors.base import Detector, Losses, seeded
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Sample
from lidar_audit.support.errors import InputError, TrainingDivergedError
from lidar_audit.support.progress import log, track
from lidar_audit.support.randomness import generator
from lidar_audit.training.batches import Batches
from lidar_audit.training.exposure import count_exposure
from lidar_audit.training.loader import Part, load
from lidar_audit.training.optimisers import follow_schedule, make_optimisers
from lidar_audit.training.snapshots import State
from lidar_audit.training.team import Team, in_team

SECONDS_BETWEEN_SNAPSHOTS = 20.0

Objective = Callable[[torch.Tensor], torch.Tensor]


def train(
    detector: Detector,
    frames: Frames,
    recipe: Recipe,
    seed: int,
    snapshot: Path | None = None,
    favoured: Collection[str] = (),
    objective: Objective = lambda loss: loss,
) -> Exposure:
    """Train `detector` in place, and leave it in eval mode.

    The run's state is written to `snapshot` as it goes, and a run that finds it there goes on to
    the same end. The caller names that file after the run's inputs, and removes it afterwards.
    The frames with the ids in `favoured` make up half of what is shown. `objective` turns a batch's
    loss into what is minimised.
    """

    def work(detector: Detector, team: Team) -> Exposure:
        classes, bounds, images = detector.classes, detector.bounds, detector.uses_images
        batches = Batches(frames, classes, bounds, recipe, seed, images, favoured, team.rank)
        return _take_steps(detector, batches, team, snapshot, objective)

    alone = recipe.processes == 1
    exposure = work(detector, Team()) if alone else in_team(recipe.processes, detector, work)
    if not all(parameter.isfinite().all() for parameter in detector.parameters()):
        raise TrainingDivergedError("training diverged at its last step; lower learning_rate")
    detector.eval()
    return exposure


def _take_steps(
    detector: Detector, batches: Batches, team: Team, snapshot: Path | None, objective: Objective
) -> Exposure:
    recipe, device = batches.recipe, detector.device
    # Small gradients underflow in float16, so the loss is scaled up, and overflows are skipped.
    scaler = torch.amp.GradScaler(device.type, enabled=recipe.precision == "float16")
    state = State(detector, make_optimisers(detector, recipe), scaler, Exposure())
    if snapshot:
        state.restore(snapshot)
    if state.done:
        log.info("  resuming after step %d of %d", state.done, len(batches))

    detector.train()
    detector.precision = getattr(torch, recipe.precision)
    losses_of = team.losses_of(detector)
    steps, saved = range(state.done, len(batches)), time.monotonic()
    loaded = track(load(batches, detector, steps), "training steps", len(steps))
    for step, batch in enumerate(loaded, state.done):
        follow_schedule(state.optimisers, recipe, step, len(batches))
        detector.zero_grad()
        with seeded(
            device, int(generator(batches.seed, "step", step).integers(1 << 62)) + team.rank
        ):
            loss, seen = _add_gradients(losses_of, batch, objective, scaler)
        counts = team.total(list(seen.model_dump().values()))
        state.exposure = Exposure(
            **{key: old + new for (key, old), new in zip(state.exposure, counts, strict=True)}
        )
        _update(state, recipe, loss)
        state.done += 1
        if snapshot and team.rank == 0 and time.monotonic() - saved >= SECONDS_BETWEEN_SNAPSHOTS:
            state.save(snapshot)
            saved = time.monotonic()
    return state.exposure


def _add_gradients(
    losses_of: Callable[[Sequence[Sample]], Losses],
    batch: list[Part],
    objective: Objective,
    scaler: torch.amp.GradScaler,
) -> tuple[torch.Tensor, Exposure]:
    parts, exposure = [], Exposure()
    for part in batch:
        try:
            losses = losses_of(part.samples)
            loss = objective(torch.stack(list(losses.terms.values())).sum()) * part.share
            scaler.scale(loss).backward()
        except torch.OutOfMemoryError:
            raise InputError("the GPU ran out of memory; lower frames_at_once") from None
        count_exposure(exposure, part.shown, losses)
        parts.append(loss.detach())
    return torch.stack(parts).sum(), exposure


def _update(state: State, recipe: Recipe, loss: torch.Tensor) -> None:
    scaler, parameters = state.scaler, state.detector.parameters()
    for optimiser in state.optimisers:
        scaler.unscale_(optimiser)
    norm = torch.nn.utils.clip_grad_norm_(parameters, recipe.gradient_clip, foreach=True)
    if (norm + loss).isfinite():
        for optimiser in state.optimisers:
            optimiser.step()
    elif scaler.get_scale() <= 1:  # which it is without float16
        raise TrainingDivergedError(
            f"training diverged at step {state.done + 1} (loss {loss:.3g}); lower learning_rate"
        )
    scaler.update()
