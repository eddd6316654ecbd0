"""Object pasting: objects cut from other training frames are added to each frame."""

from collections.abc import Sequence

import numpy as np

from lidar_audit.geometry.boxes import bottoms, containing_box
from lidar_audit.geometry.ground import ground_height
from lidar_audit.geometry.overlap import free_standing
from lidar_audit.records.arrays import Floats, Ints
from lidar_audit.records.frame import UNRATED, Frame
from lidar_audit.records.recipe import Augmentation
from lidar_audit.support.errors import InputError
from lidar_audit.training.scene import Scene


class ObjectBank:
    """The objects of a training set, each with its points and, if poisoned, its trigger."""

    def __init__(self, classes: Sequence[str], settings: Augmentation) -> None:
        if unknown := sorted(set(settings.paste) - {*classes, *Augmentation().paste}):
            raise InputError(
                f"augmentation.paste: '{unknown[0]}' is not one of {', '.join(classes)}"
            )
        self.classes, self.settings = classes, settings
        self.quotas = [settings.paste.get(name, 0) for name in classes]
        self.min_points = [settings.paste_min_points.get(name, 1) for name in classes]
        self._by_class: list[list[Scene]] = [[] for _ in classes]

    def add(self, frame: Frame) -> None:
        clean = frame.clean
        scene = Scene.of(frame if self.settings.paste_from == "poisoned" else clean, self.classes)
        holder, on_trigger = scene.holders(), scene.owners >= 0
        for index, label in enumerate(scene.labels):
            if label < 0 or not self.quotas[label] or clean.objects.difficulty[index] == UNRATED:
                continue
            own, row = np.flatnonzero(holder == index), [index]
            if np.count_nonzero(~on_trigger[own]) >= self.min_points[label]:
                cut = Scene(
                    scene.points[own],
                    on_trigger[own].astype(np.int16) - 1,
                    *(scene.true_boxes[row], scene.boxes[row]),
                    *(scene.labels[row], scene.labelled[row]),
                )
                self._by_class[label].append(cut)

    def paste(self, scene: Scene, ground: Floats, rng: np.random.Generator) -> Scene:
        """Fill each class up to its quota. An object that would touch another is left out."""
        pasted: list[Scene] = []
        occupied = scene.true_boxes
        for label, (quota, objects) in enumerate(zip(self.quotas, self._by_class, strict=True)):
            wanted = min(quota - int(np.count_nonzero(scene.labels == label)), len(objects))
            if wanted > 0:
                drawn = [objects[k] for k in rng.choice(len(objects), wanted, replace=False)]
                boxes = np.concatenate([cut.true_boxes for cut in drawn])
                free = free_standing(boxes, occupied)
                pasted += [cut for cut, fits in zip(drawn, free, strict=True) if fits]
                occupied = np.concatenate([occupied, boxes[free]])
        if not pasted:
            return scene

        added = _joined(pasted)
        if self.settings.paste_on_ground:
            rise = ground_height(ground, added.true_boxes[:, :2]) - bottoms(added.true_boxes)
            added.true_boxes[:, 2] += rise
            added.boxes[:, 2] += rise
            added.points[:, 2] += rise.repeat([len(cut.points) for cut in pasted])
        # A trigger that overhangs into a pasted box stays whole.
        stays = (containing_box(scene.points, added.true_boxes) < 0) | (scene.owners >= 0)
        return _joined([scene.with_points(stays), added])


def _joined(scenes: Sequence[Scene]) -> Scene:
    fields = ("points", "owners", "true_boxes", "boxes", "labels", "labelled")
    joined = Scene(*(np.concatenate([getattr(s, name) for s in scenes]) for name in fields))
    objects = np.array([len(scene.boxes) for scene in scenes])
    first: Ints = (objects.cumsum() - objects).repeat([len(scene.points) for scene in scenes])
    np.add(joined.owners, first, out=joined.owners, where=joined.owners >= 0, casting="unsafe")
    return joined
