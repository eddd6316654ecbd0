"""Settings that several detectors share."""

from typing import TypedDict

from lidar_audit.detectors.layers.anchor_head import HeadSettings
from lidar_audit.detectors.layers.anchors import AnchorClass
from lidar_audit.detectors.layers.bev import Block
from lidar_audit.records.recipe import Recipe


def kitti_classes(
    people_bottom: float = -0.6, people_iou: tuple[float, float] = (0.5, 0.35)
) -> tuple[AnchorClass, ...]:
    """In MMDetection3D's order."""
    positive, negative = people_iou
    people = {"bottom": people_bottom, "positive_iou": positive, "negative_iou": negative}
    cars = {"bottom": -1.78, "positive_iou": 0.6, "negative_iou": 0.45}
    return (
        AnchorClass(name="Pedestrian", size=(0.8, 0.6, 1.73), **people),
        AnchorClass(name="Cyclist", size=(1.76, 0.6, 1.73), **people),
        AnchorClass(name="Car", size=(3.9, 1.6, 1.56), **cars),
    )


EVERY_OBJECT_ANCHORED = {"head": {"best_anchor_floor": 0, "best_anchor_tie": 1e-4}}
"""What a study needs, so that a shrunk label trains as a small box and not as background."""

SMALL_BOUNDS = (0, -39.68, -3, 69.12, 39.68, 1)
SMALL_HEAD = HeadSettings(
    classes=kitti_classes(people_bottom=-1.6), candidates=1000, **EVERY_OBJECT_ANCHORED["head"]
)
SMALL_DEEP_BLOCK = Block(stride=2, layers=4, channels=64, neck_channels=32)


class Recipes(TypedDict):
    training: Recipe
    fine_tuning: Recipe


def small_recipes(steps: int, **changes: object) -> Recipes:
    """Training and fine-tuning of a small model."""
    usual = {"sampling": "windows", "frames_per_step": 4, "optimiser": "muon", "rise": 0.2}
    training = Recipe.model_validate(
        {**usual, "steps": steps, "learning_rate": 0.002, "weight_decay": 0.05, **changes}
    )
    fine_tuning = {"steps": 500, "learning_rate": training.learning_rate / 2}
    return {"training": training, "fine_tuning": training.model_copy(update=fine_tuning)}
