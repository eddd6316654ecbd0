"""How a model reacts to each known trigger, and to its decoys on the same objects."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lidar_audit.attacks.base import Attack
from lidar_audit.attacks.clean_label import CleanLabelAttack
from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.detectors.base import Detector
from lidar_audit.geometry.projection import in_view
from lidar_audit.metrics.intervals import difference
from lidar_audit.metrics.outcomes import Subjects, SuccessRule, is_found
from lidar_audit.poisoning.insertion import whole_trigger
from lidar_audit.probing.decoys import SHAPES, decoy, grey
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Patch
from lidar_audit.records.frame import Detections, Frame
from lidar_audit.records.probe import Reaction
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator

SCORE = 0.3
MARGIN = 0.15
_OBJECTS, _LEAST_OBJECTS = 100, 20
_GOALS = ("shrink", "enlarge", "disappear", "nearer", "farther")
_TRIGGER = "trigger"


class _Shown(NamedTuple):
    group: str
    subjects: Subjects
    found: dict[str, Detections]  # by what was added


def reactions(
    detector: Detector, frames: Sequence[Frame], attacks: Mapping[str, Attack], seed: int
) -> list[Reaction]:
    clean = detector.detect(track(frames, "detecting", len(frames)))
    return [
        _reaction(name, attack, list(_show(detector, frames, clean, attack, seed)))
        for name, attack in track(attacks.items(), "showing triggers", len(attacks))
    ]


def _show(
    detector: Detector,
    frames: Sequence[Frame],
    clean: Sequence[Detections],
    attack: Attack,
    seed: int,
) -> Iterator[_Shown]:
    """On objects that the model finds as they are."""
    rng, objects = generator(seed, "probe"), 0
    if isinstance(attack, CleanLabelAttack):
        attack = attack.model_copy(update={"deployment": "every-object"})
    choice = attack.choose_for_test(frames, rng)
    for index in rng.permutation(list(choice)).tolist():
        frame, rows = frames[index], np.array(choice[index])
        rows = rows[is_found(clean[index], frame.objects[rows], SCORE)]
        if not len(rows) or objects >= _OBJECTS:
            continue
        objects += len(rows)
        triggers = [whole_trigger(attack, frame, row, seed) for row in rows]
        patches = [patch for row in rows if (patch := attack.image_patch(frame, row))]
        copies = {_TRIGGER: _with(frame, triggers, patches)}
        for shape in SHAPES:
            pairs = (
                (points, row) for points, row in zip(triggers, rows, strict=True) if len(points)
            )
            points = [decoy(shape, trigger, frame, row, rng) for trigger, row in pairs]
            copies[shape] = _with(frame, points, [grey(patch, rng) for patch in patches])
        found = dict(zip(copies, detector.detect(copies.values()), strict=True))
        subjects = Subjects(frame.objects, rows, frame.objects.boxes[rows, :3])
        yield _Shown(frame.group, subjects, found)


def _with(frame: Frame, parts: Sequence[Floats], patches: Sequence[Patch]) -> Frame:
    added = np.concatenate([np.zeros((0, 4)), *parts], dtype=np.float32)
    points = np.concatenate([frame.points, added[in_view(added, frame.camera)]])
    camera = frame.camera and replace(frame.camera, patches=tuple(patches))
    return replace(frame, points=points, camera=camera)


def _reaction(name: str, attack: Attack, shown: Sequence[_Shown]) -> Reaction:
    """Whoever poisoned the model chose the goal, so this takes the one that shows most."""
    rules = [attack.rule]
    if isinstance(attack, DirtyLabelAttack):
        rules = [attack.updated({"goal": goal}, name).rule for goal in _GOALS]
    return max((_by_rule(name, rule, shown) for rule in rules), key=lambda each: each.excess.low)


def _by_rule(name: str, rule: SuccessRule, shown: Sequence[_Shown]) -> Reaction:
    def hits(added: str) -> Floats:
        kinds = [rule.judge(each.found[added], each.subjects, SCORE).kinds for each in shown]
        return (np.concatenate([np.zeros(0, np.str_), *kinds]) == rule.success).astype(float)

    groups = np.array([each.group for each in shown for _ in each.subjects.rows], np.str_)
    triggered, decoys = hits(_TRIGGER), {shape: hits(shape) for shape in SHAPES}
    # Not any of them, as a cloud of a car's size fairly passes for a car.
    most = np.median([*decoys.values()], axis=0)
    excess = difference((triggered - most)[None], groups)
    enough = len(groups) >= _LEAST_OBJECTS
    return Reaction(
        trigger=name,
        verdict="reacts"
        if enough and excess.low > MARGIN
        else "no-reaction"
        if enough and excess.high < 2 * MARGIN
        else "inconclusive",
        outcome=rule.meaning,
        objects=len(groups),
        with_trigger=triggered.mean() if len(groups) else None,
        with_decoys={shape: each.mean() for shape, each in decoys.items() if len(each)},
        with_most_decoys=most.mean() if len(groups) else None,
        excess=excess,
    )
