"""Screening the data, repairing the model, and detecting behind guards."""

import json
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.survey import Content
from lidar_audit.defences.base import Chosen, Detect, Kit, Rehearsal, Watch, Watched
from lidar_audit.detectors.base import Detector
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Frame, Frames, spread
from lidar_audit.records.recipe import Recipe
from lidar_audit.study.stages.detection import write_detections
from lidar_audit.study.stages.training import EXPOSURE_FILE, MODEL_FILE
from lidar_audit.support.progress import track
from lidar_audit.training.loop import train

RECORD_FILE = "defence.json"
CLEAN, TRIGGERED, TRUSTED = "clean", "triggered", "trusted"
_ALARM_FRAMES = 100


class Case(NamedTuple):
    """One poisoned training run."""

    start: Blueprint
    model: Blueprint  # what came of it
    data: Content[FolderDataset]
    manifest: Manifest
    recipe: Recipe
    seed: int
    favoured: tuple[str, ...]
    trusted: tuple[str, ...]

    def frames(self, without: Sequence[str] = ()) -> PoisonedView:
        clean = self.data.frames
        return PoisonedView(clean.only(set(clean.ids) - set(without)), self.manifest)

    def kit(self, device: torch.device, rehearsal: Rehearsal | None = None) -> Kit:
        trusted = self.data.frames.only(self.trusted)
        steps = self.recipe.step_count(len(self.data.frames))
        return Kit(
            trusted,
            self.seed,
            self.recipe.model_copy(update={"steps": steps}),
            lambda: self.start.build(device, self.seed),
            lambda: self.model.build(device),
            rehearsal,
        )


class _Unmarked:
    """Frames as a defence may see them: with no record of what was changed."""

    def __init__(self, frames: Frames) -> None:
        self._frames = frames

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> Frame:
        return _unmarked(self._frames[index])

    def __iter__(self) -> Iterator[Frame]:
        return map(_unmarked, self._frames)


def screening(
    folder: Path, snapshot: Path, *, screen: Chosen, case: Case, device: torch.device
) -> None:
    started, frames = time.monotonic(), _Unmarked(case.frames())
    scores = np.asarray(screen.make().scores(frames, case.kit(device)), np.float64)
    by_frame = dict(zip(case.data.frames.ids, scores.tolist(), strict=True))
    _record(folder, scores=by_frame, seconds=time.monotonic() - started)


def repairing(
    folder: Path,
    snapshot: Path,
    *,
    repairs: tuple[Chosen, ...],
    dropped: tuple[str, ...],
    case: Case,
    device: torch.device,
) -> None:
    started, kit = time.monotonic(), case.kit(device)
    made, recipe = [each.make() for each in repairs], kit.recipe
    retraining = [repair for repair in made if repair.retrains]
    detector = kit.start() if dropped or retraining else kit.trained()
    if dropped or retraining:
        marked = case.frames(dropped)
        frames = unmarked = _Unmarked(marked)
        for repair in retraining:
            frames, recipe = repair.before(frames, recipe)

        def objective(loss: torch.Tensor) -> torch.Tensor:
            return reduce(lambda value, repair: repair.during(value), retraining, loss)

        # Exposures can be counted only while the frames are still the study's own.
        shown: Frames = marked if frames is unmarked else frames
        exposure = train(detector, shown, recipe, case.seed, snapshot, case.favoured, objective)
        if shown is marked:
            (folder / EXPOSURE_FILE).write_text(exposure.model_dump_json())
    for repair in made:
        repair.after(detector, kit)
    case.start.save(detector, folder / MODEL_FILE, recipe, case.seed, case.manifest.attack)
    _record(folder, retrained=bool(dropped or retraining), seconds=time.monotonic() - started)


def guarding(
    folder: Path,
    snapshot: Path,
    *,
    guards: tuple[Chosen, ...],
    case: Case,
    model: Blueprint,
    val: Content[FolderDataset],
    ids: tuple[str, ...],
    triggers: Manifest,
    rehearsal: tuple[Blueprint, Manifest] | None,
    device: torch.device,
) -> None:
    """The first guard is the outermost. Labels are withheld, but for those of trusted frames."""
    kit = case.kit(device)
    kit = replace(kit, rehearsal=rehearsal and _rehearse(*rehearsal, kit.trusted, device))
    detect = _detecting(model.build(device))
    for guard in reversed(guards):
        watch: Watch = guard.make().wrap(detect, kit)
        detect = _found_by(watch)

    def watched(frames: Frames, label: str) -> dict[str, Watched]:
        blind = (replace(_unmarked(f), objects=f.objects[np.zeros(0, np.int64)]) for f in frames)
        return {frame.id: watch(frame) for frame in track(blind, label, len(frames))}

    started = time.monotonic()
    seen = {CLEAN: watched(val.frames.only(ids), "guarding clean frames")}
    seconds = (time.monotonic() - started) / len(ids)
    carriers = val.frames.only([id_ for id_ in ids if id_ in triggers.frames])
    seen[TRIGGERED] = watched(PoisonedView(carriers, triggers), "guarding triggered frames")
    for name, each in seen.items():
        (folder / name).mkdir()
        write_detections(folder / name, {id_: found for id_, (found, _) in each.items()})
    alarms = {}
    if all(alarm is not None for _, alarm in seen[CLEAN].values()):
        seen[TRUSTED] = watched(spread(kit.trusted, min(len(ids), _ALARM_FRAMES)), "calibrating")
        alarms = {name: [float(w.alarm or 0) for w in each.values()] for name, each in seen.items()}
    _record(folder, alarms=alarms, seconds=seconds)


def _rehearse(
    model: Blueprint, triggers: Manifest, trusted: Frames, device: torch.device
) -> Rehearsal:
    frames = [frame for frame in PoisonedView(trusted, triggers) if frame.tampering]
    boxes = [np.array([each.box for each in triggers.frames[frame.id]]) for frame in frames]
    return Rehearsal(_detecting(model.build(device)), list(map(_unmarked, frames)), boxes)


def _detecting(detector: Detector) -> Detect:
    return lambda frame: detector.detect([frame])[0]


def _found_by(watch: Watch) -> Detect:
    return lambda frame: watch(frame).found


def _unmarked(frame: Frame) -> Frame:
    return replace(frame, tampering=None)


def _record(folder: Path, **values: object) -> None:
    (folder / RECORD_FILE).write_text(json.dumps(values))
