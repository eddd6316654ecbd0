"""The training loop of every detector."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.optim import Optimizer
from torch.utils.data import DataLoader

from lidar_audit.detectors.base import Detector, seeded
from lidar_audit.detectors.weights.files import read_checkpoint, write_checkpoint
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.support.errors import InputError, TrainingDivergedError
from lidar_audit.support.progress import log, track
from lidar_audit.support.randomness import generator
from lidar_audit.training.batches import Batches, Shown
from lidar_audit.training.exposure import count_exposure
from lidar_audit.training.optimisers import follow_schedule, make_optimisers

SECONDS_BETWEEN_SNAPSHOTS = 20.0
_MAX_WORKERS = 8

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
    batches = Batches(
        frames, detector.classes, detector.bounds, recipe, seed, detector.uses_images, favoured
    )
    optimisers = make_optimisers(detector, recipe)
    done, exposure = 0, Exposure()
    if snapshot and snapshot.exists():
        done, exposure = _restore(snapshot, detector, optimisers)
        log.info("  resuming after step %d of %d", done, len(batches))

    detector.train()
    detector.mixed_precision = recipe.precision == "bfloat16"
    steps, saved = range(done, len(batches)), time.monotonic()
    loaded = track(_load(batches, steps, detector.device), "training steps", len(steps))
    for step, batch in enumerate(loaded, done):
        follow_schedule(optimisers, recipe, step, len(batches))
        detector.zero_grad()
        with seeded(detector.device, int(generator(seed, "step", step).integers(1 << 62))):
            loss = _add_gradients(detector, batch, recipe, objective, exposure)
        parameters = detector.parameters()
        norm = torch.nn.utils.clip_grad_norm_(parameters, recipe.gradient_clip, foreach=True)
        if not norm.isfinite():
            raise TrainingDivergedError(
                f"training diverged at step {step + 1} (loss {loss:.3g}); lower learning_rate"
            )
        for optimiser in optimisers:
            optimiser.step()
        if snapshot and time.monotonic() - saved >= SECONDS_BETWEEN_SNAPSHOTS:
            _save(snapshot, detector, optimisers, step + 1, exposure)
            saved = time.monotonic()
    if not all(parameter.isfinite().all() for parameter in detector.parameters()):
        raise TrainingDivergedError("training diverged at its last step; lower learning_rate")
    detector.eval()
    return exposure


def _add_gradients(
    detector: Detector, batch: list[Shown], recipe: Recipe, objective: Objective, exposure: Exposure
) -> torch.Tensor:
    """Go forward and backward through a batch, as many frames at once as the recipe allows."""
    size = len(batch) // recipe.frames_per_step * (recipe.frames_at_once or recipe.frames_per_step)
    total = torch.zeros((), device=detector.device)
    for part in (batch[start : start + size] for start in range(0, len(batch), size)):
        try:
            losses = detector.losses([shown.sample for shown in part])
            loss = objective(torch.stack(list(losses.terms.values())).sum()) * (
                len(part) / len(batch)
            )
            loss.backward()
        except torch.OutOfMemoryError:
            raise InputError(f"{detector.device} ran out of memory; lower frames_at_once") from None
        count_exposure(exposure, part, losses)
        total += loss.detach()
    return total


def _load(batches: Batches, steps: range, device: torch.device) -> Iterable[list[Shown]]:
    """On a CPU the cores are busy with the network. Beside a GPU they prepare batches ahead."""
    workers = 0 if device.type == "cpu" else min(_MAX_WORKERS, (os.cpu_count() or 1) - 1)
    dataset: Any = batches
    return DataLoader(
        dataset,
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        collate_fn=list,
        generator=torch.Generator(),  # or the loader would draw from the global one
    )


def _save(
    path: Path, detector: Detector, optimisers: Sequence[Optimizer], done: int, exposure: Exposure
) -> None:
    tensors = {f"model/{key}": tensor for key, tensor in detector.state_dict().items()}
    for name, parameter in detector.named_parameters():
        for optimiser in optimisers:
            for key, tensor in optimiser.state.get(parameter, {}).items():
                tensors[f"{name}/{key}"] = tensor
    write_checkpoint(path, tensors, {"done": done, "exposure": exposure.model_dump()})


def _restore(
    path: Path, detector: Detector, optimisers: Sequence[Optimizer]
) -> tuple[int, Exposure]:
    tensors, header, _ = read_checkpoint(path)
    tables: dict[str, dict[str, torch.Tensor]] = {}
    for full_key, tensor in tensors.items():
        owner, key = full_key.split("/")
        tables.setdefault(owner, {})[key] = tensor
    detector.load_state_dict(tables["model"])
    names = {parameter: name for name, parameter in detector.named_parameters()}
    for optimiser in optimisers:
        for parameter in (p for group in optimiser.param_groups for p in group["params"]):
            for key, tensor in tables.get(names[parameter], {}).items():
                optimiser.state[parameter][key] = tensor.to(parameter.device, copy=True)
    return header["done"], Exposure(**header["exposure"])
