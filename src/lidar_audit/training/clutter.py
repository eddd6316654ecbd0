"""Random shapes on and around objects. They are drawn with no trigger in mind."""

from dataclasses import replace

import numpy as np

from lidar_audit.geometry.boxes import bottoms, rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.training.scene import Scene

_HALF_SIZES = np.log([0.1, 1.6])  # metres
_POINTS = np.log([10, 1500])
_OFFSET = 0.4  # metres: the standard deviation of a shape's place, beyond its box


def clutter(scene: Scene, share: float, rng: np.random.Generator) -> Scene:
    boxes = scene.true_boxes[(rng.random(len(scene.boxes)) < share) & (scene.labels >= 0)]
    points = np.concatenate([scene.points, *(_shape(box, rng) for box in boxes)], dtype=np.float32)
    owners = np.pad(scene.owners, (0, len(points) - len(scene.points)), constant_values=-1)
    return replace(scene, points=points, owners=owners)


def _shape(box: Floats, rng: np.random.Generator) -> Floats:
    """`(K, 4)`: an ellipsoid or a block, solid or hollow, that may be nearly flat."""
    size = rng.random()
    # A larger shape tends to have more points.
    count = int(np.exp(np.interp((size + rng.random()) / 2, (0, 1), _POINTS)))
    half = np.exp(np.interp(size, (0, 1), _HALF_SIZES) + rng.normal(0, 0.3, 3))
    half[rng.integers(3)] *= rng.choice([1, 1, 1, 0.05])
    xyz = rng.normal(size=(count, 3))
    xyz /= np.linalg.norm(xyz, float(rng.choice([2, np.inf])), axis=1, keepdims=True)
    if rng.random() < 0.5:
        xyz *= np.cbrt(rng.random((count, 1)))
    place = rng.uniform(-0.5, 0.5, 3) * box[3:6] + rng.normal(0, _OFFSET, 3)
    xyz = rotate(xyz * half, rng.uniform(0, np.pi)) + rotate(place, box[6]) + box[:3]
    points = np.column_stack([xyz, np.interp(rng.random(count), (0, 1), rng.random(2))])
    return points[xyz[:, 2] > bottoms(box)]
