"""Fifteen kinds of damage to an object's points, of the kinds that PointCRT uses.

Each takes `(N, 3)` points about the object's centre, in units of its half diagonal, a strength in
0..1 and a generator. It returns new points, and for each the old one whose intensity it has. The
strengths are ours.
"""

from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from lidar_audit.records.arrays import Floats, Ints

Rng = np.random.Generator
Corruption = Callable[[Floats, float, Rng], tuple[Floats, Ints]]


def _moved(shift: Callable[[Floats, Rng], Floats]) -> Corruption:
    return lambda xyz, strength, rng: (xyz + strength * shift(xyz, rng), np.arange(len(xyz)))


def _thinned(priority: Callable[[Floats, Rng], Floats], most: float) -> Corruption:
    """Points of low priority go first."""

    def corrupt(xyz: Floats, strength: float, rng: Rng) -> tuple[Floats, Ints]:
        rows = np.sort(np.argsort(priority(xyz, rng))[int(most * strength * len(xyz)) :])
        return xyz[rows], rows

    return corrupt


def _grown(make: Callable[[Floats, int, Rng], Floats], most: float) -> Corruption:
    def corrupt(xyz: Floats, strength: float, rng: Rng) -> tuple[Floats, Ints]:
        new = make(xyz, count := int(np.ceil(most * strength * len(xyz))), rng)
        return np.r_[xyz, new], np.r_[np.arange(len(xyz)), rng.integers(len(xyz), size=count)]

    return corrupt


def _from_a_point(xyz: Floats, rng: Rng) -> Floats:
    return np.linalg.norm(xyz - rng.choice(xyz), axis=1)


def _warp(kernel: Callable[[Floats], Floats]) -> Callable[[Floats, Rng], Floats]:
    def shift(xyz: Floats, rng: Rng) -> Floats:
        weights = kernel(np.linalg.norm(xyz[:, None] - rng.uniform(-1, 1, (8, 3)), axis=2))
        return weights / weights.sum(axis=1, keepdims=True) @ rng.normal(0, 0.4, (8, 3))

    return shift


def _turned(xyz: Floats, strength: float, rng: Rng) -> tuple[Floats, Ints]:
    turn = Rotation.from_rotvec(strength * rng.choice([-0.25, 0.25], 3))
    return turn.apply(xyz), np.arange(len(xyz))


def _copies(xyz: Floats, count: int, rng: Rng) -> Floats:
    return rng.choice(xyz, count) + rng.normal(0, 0.03, (count, 3))


def _local_copies(xyz: Floats, count: int, rng: Rng) -> Floats:
    return _copies(xyz[np.argsort(_from_a_point(xyz, rng))[: len(xyz) // 5 + 1]], count, rng)


CORRUPTIONS: dict[str, Corruption] = {
    "gaussian": _moved(lambda xyz, rng: rng.normal(0, 0.08, xyz.shape)),
    "uniform": _moved(lambda xyz, rng: rng.uniform(-0.14, 0.14, xyz.shape)),
    "impulse": _moved(
        lambda xyz, rng: 0.3 * rng.choice([-1, 0, 1], xyz.shape, p=[0.05, 0.9, 0.05])
    ),
    "scale": _moved(lambda xyz, rng: xyz * rng.choice([-0.35, 0.35], 3)),
    "shear": _moved(lambda xyz, rng: xyz @ (rng.choice([-0.3, 0.3], (3, 3)) * (1 - np.eye(3)))),
    "bend": _moved(lambda xyz, rng: np.square(xyz) @ rng.normal(0, 0.4, (3, 3))),
    "warp": _moved(_warp(lambda gaps: np.hypot(gaps, 0.2))),
    "inverse warp": _moved(_warp(lambda gaps: 1 / np.hypot(gaps, 0.2))),
    "rotation": _turned,
    "cutout": _thinned(_from_a_point, 0.6),
    "local thinning": _thinned(
        lambda xyz, rng: _from_a_point(xyz, rng) * rng.random(len(xyz)), 0.8
    ),
    "thinning": _thinned(lambda xyz, rng: rng.random(len(xyz)), 0.9),
    "background": _grown(lambda xyz, count, rng: rng.uniform(-1, 1, (count, 3)), 0.3),
    "upsampling": _grown(_copies, 1),
    "local upsampling": _grown(_local_copies, 1),
}
