"""The self-test: known triggers in copies of the user's own frames."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from lidar_audit.attacks.base import Attack, Insertion
from lidar_audit.data.faults import USUAL_SIZES
from lidar_audit.data.scans import likely_full
from lidar_audit.geometry.cells import cluster_means
from lidar_audit.geometry.ground import clearances
from lidar_audit.poisoning.manifest import Manifest, Sensor, place_triggers
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.arrays import Floats
from lidar_audit.records.findings import Planted
from lidar_audit.records.frame import Frame, Objects
from lidar_audit.scanning.findings import findings_in
from lidar_audit.scanning.scanner import Scanner, Summary
from lidar_audit.scanning.scene import Scene
from lidar_audit.sensor.precision import Precision
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator

_COPIES = 20
LOCATED = 1.0  # metres
_CAR = USUAL_SIZES["Car"]
_STAND_IN_REACH = (8, 40)  # metres


def self_test(
    scanner: Scanner, read: Callable[[int], Frame], attacks: Mapping[str, Attack], seed: int
) -> list[Planted]:
    """Each copy is judged by what the scan learnt from the data as it is."""
    cars = [k for k, summary in enumerate(scanner.summaries) if "Car" in summary.objects.names]
    order = generator(seed, "self-test").permutation(cars or len(scanner.summaries))
    indices = np.resize(order, max(len(order), _COPIES))[: 5 * _COPIES].tolist()
    insertions: list[Insertion] = ["append", "raycast"] if scanner.sample.sensor else ["append"]
    kinds = [(name, insertion) for insertion in insertions for name in attacks]
    return [
        _trial(scanner, read, indices, name, attacks[name].updated({"insertion": how}, name), seed)
        for name, how in track(kinds, "planting triggers", len(kinds))
    ]


def _trial(
    scanner: Scanner,
    read: Callable[[int], Frame],
    indices: list[int],
    name: str,
    attack: Attack,
    seed: int,
) -> Planted:
    survey = scanner.sample.sensor
    sensor = Sensor.of(survey.beams) if survey and attack.insertion == "raycast" else None
    before, after, centres = [], list[Summary](), []
    for turn, index in enumerate(indices):
        if len(after) < _COPIES and (copy := plant(read(index), name, attack, sensor, seed + turn)):
            before.append(scanner.summaries[index])
            after.append(scanner.summarise(copy[0]))
            centres.append(copy[1])
    found = located = 0
    spots = scanner.spots(before), scanner.spots(after)
    for summary, old, new, places in zip(after, *spots, centres, strict=True):
        known = {finding.centre for finding in findings_in(summary, old, scanner.sample.sizes)}
        fresh = [
            f.centre
            for f in findings_in(summary, new, scanner.sample.sizes)
            if f.centre not in known
        ]
        gaps = np.linalg.norm(np.reshape(fresh, (-1, 1, 3)) - places, axis=2)
        found, located = found + bool(fresh), located + bool((gaps <= LOCATED).any())
    return Planted(
        attack=name, insertion=attack.insertion, frames=len(after), found=found, located=located
    )


def plant(
    frame: Frame, name: str, attack: Attack, sensor: Sensor | None, seed: int, careful: bool = True
) -> tuple[Frame, Floats] | None:
    """A poisoned copy and its triggers' centres, or None if the frame can carry none.

    A `careful` copy has its new points rounded as the scan's are.
    """
    rng = generator(seed, "planting", frame.id)
    frame = replace(frame, points=frame.points[np.isfinite(frame.points).all(axis=1)])
    if not len(frame.points):
        return None
    # Attacks work in 0..1. A power of two takes the file's own intensities there and back exactly.
    scale = np.array([1, 1, 1, 2 ** round(np.log2(likely_full(frame.points[:, 3])))], np.float32)
    scaled = replace(frame, points=frame.points / scale)
    carrier = scaled if "Car" in frame.objects.names else _with_stand_in(scaled, rng)
    if not (rows := attack.updated({"rate": 1}, name).choose_for_training([carrier], rng).get(0)):
        return None
    placements = place_triggers(attack, carrier, rows, seed, sensor.beams() if sensor else None)
    manifest = Manifest(
        purpose="training",
        attack=name,
        settings=attack.deployed_settings(),
        sensor=sensor,
        seed=seed,
        frames={frame.id: placements},
    )
    copy = PoisonedView([carrier], manifest)[0]
    copy = replace(copy, points=copy.points * scale)
    assert copy.tampering
    owners = copy.tampering.owners
    if not (added := owners >= 0).any():  # It lies out of view, or no ray met it.
        return None
    if careful:
        copy.points[added] = Precision.of(frame.points).rounded(copy.points[added])
    centres = cluster_means(
        copy.points[added, :3], np.unique(owners[added], return_inverse=True)[1]
    )
    return replace(copy, objects=copy.objects if carrier is scaled else frame.objects), centres


def _with_stand_in(frame: Frame, rng: np.random.Generator) -> Frame:
    """With a made-up car on the ground, facing away, where the data labels none."""
    points = Scene(frame).points
    reach = np.hypot(points[:, 0], points[:, 1])
    suitable = (
        (clearances(points) < 0.1) & (reach > _STAND_IN_REACH[0]) & (reach < _STAND_IN_REACH[1])
    )
    if not suitable.any():
        return frame
    x, y, z, _ = rng.choice(points[suitable])
    box = np.array([[x, y, z + _CAR[2] / 2, *_CAR, np.arctan2(y, x)]], np.float64)
    return replace(
        frame, objects=Objects(box, np.array(["Car"]), np.zeros(1, np.int64)), camera=None
    )
