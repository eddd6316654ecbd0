"""Moving and turning each object of a frame by itself."""

from dataclasses import replace

import numpy as np

from lidar_audit.geometry.boxes import rotate
from lidar_audit.geometry.overlap import first_free_moves
from lidar_audit.records.recipe import Augmentation
from lidar_audit.training.scene import Scene

_TRIES = 100


def jostle(scene: Scene, settings: Augmentation, rng: np.random.Generator) -> Scene:
    """Each object takes the first random move that touches no other, with points and trigger."""
    if not (settings.object_rotation or any(settings.object_shift)):
        return scene
    shape = (len(scene.boxes), _TRIES)
    tries = np.zeros((*shape, 7))
    tries[..., :3] = rng.normal(0, settings.object_shift, (*shape, 3))
    tries[..., 6] = rng.uniform(-settings.object_rotation, settings.object_rotation, shape)
    tries[scene.labels < 0] = 0
    moves = first_free_moves(scene.true_boxes, tries)

    holders = scene.holders()
    held = np.flatnonzero(holders >= 0)
    centres, move = scene.true_boxes[holders[held], :3], moves[holders[held]]
    points = scene.points.copy()
    points[held, :3] = rotate(points[held, :3] - centres, move[:, 6]) + centres + move[:, :3]
    return replace(
        scene, points=points, true_boxes=scene.true_boxes + moves, boxes=scene.boxes + moves
    )
