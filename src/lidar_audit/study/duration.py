"""About how long a study takes, from one frame through each of its models."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from lidar_audit.data.survey import Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.records.frame import Frame
from lidar_audit.records.recipe import Recipe
from lidar_audit.study.drafts import Draft
from lidar_audit.study.plan import VictimPlan
from lidar_audit.study.triggers import TriggerPlan
from lidar_audit.support.progress import log
from lidar_audit.training.batches import Batches


class Pace(NamedTuple):
    """Seconds for one frame."""

    training: float
    detection: float

    @classmethod
    def of(cls, model: Blueprint, recipe: Recipe, frame: Frame, device: torch.device) -> "Pace":
        detector = model.build(device)
        single = recipe.model_copy(update={"frames_per_step": 1})
        batches = Batches(
            [frame], detector.classes, detector.bounds, single, 0, detector.uses_images
        )

        def step() -> object:
            losses = detector.train().losses([shown.sample for shown in batches[0]])
            loss = torch.stack(list(losses.terms.values())).sum()
            loss.backward()
            return loss.item()  # which waits for a GPU

        return cls(_seconds(step), _seconds(lambda: detector.detect([frame])))

    def to_train(self, recipe: Recipe | None, frames: int) -> float:
        return self.training * recipe.step_count(frames) * recipe.frames_per_step if recipe else 0


def announce_time(
    victims: Sequence[VictimPlan],
    drafts: Sequence[Draft],
    train: Survey,
    val: Survey,
    seeds: Sequence[int],
    device: torch.device,
) -> None:
    if not log.isEnabledFor(logging.INFO):
        return
    seconds, frames = 0.0, len(train.outlines)
    for victim in victims:
        aimed = [draft.plan for draft in drafts if draft.plan.aims_at(victim.name)]
        runs = [(plan, seed) for plan in aimed for seed in plan.entry.seeds or seeds]
        models = len(runs) + len({(seed, plan.attack.weighting) for plan, seed in runs})
        triggered = 2 * sum(len(plan.test.frames) for plan, _ in runs)
        frame = train.holding(*victim.classes, most=1).dataset[0]
        pace = Pace.of(victim.start, victim.fine_tuning, frame, device)
        seconds += pace.to_train(victim.training, frames)
        seconds += models * pace.to_train(victim.fine_tuning, frames)
        seconds += pace.detection * ((1 + models) * len(val.outlines) + triggered)
    plans = [draft.awaiting[1] for draft in drafts if draft.awaiting]
    seconds += _for_triggers(plans, device)
    log.info(
        "with nothing stored and no defence, this takes about %s on this %s",
        in_words(seconds),
        device.type,
    )


def _for_triggers(plans: Sequence[TriggerPlan], device: torch.device) -> float:
    """Plans share a surrogate or a trigger where their settings agree."""
    stages: dict[str, float] = {}
    for plan in plans:
        surrogate, cars, settings = (
            plan.surrogate,
            plan.car_frames.dataset,
            plan.attack.optimisation,
        )
        key = plan.spec.model_dump_json()
        if key + plan.attack.model_dump_json() in stages:
            continue
        pace = Pace.of(surrogate.final, surrogate.fine_tuning or Recipe(), cars[0], device)
        stages[key] = pace.to_train(surrogate.fine_tuning, len(cars))
        if surrogate.pretraining and plan.other_data:
            stages[key] += pace.to_train(surrogate.pretraining[1], len(plan.other_data.frames))
        steps = settings.passes * min(settings.frames, len(cars))
        stages[key + plan.attack.model_dump_json()] = pace.training * steps
    return sum(stages.values())


def _seconds(work: Callable[[], object]) -> float:
    work()  # The first call compiles and allocates.
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds / 60, 2):.0f} minutes"
