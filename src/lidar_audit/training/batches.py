"""The batch of each training step: a pure function of the frames, recipe, seed and step."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from lidar_audit.detectors.base import Bounds
from lidar_audit.geometry.boxes import corners
from lidar_audit.geometry.ground import ground_of
from lidar_audit.geometry.projection import transform
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Frames
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sample import Picture, Sample, Window
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator
from lidar_audit.training.clutter import clutter
from lidar_audit.training.object_noise import jostle
from lidar_audit.training.pasting import ObjectBank
from lidar_audit.training.scene import Motion, Scene

_CACHE_BYTES = 1 << 30
_EDGE_MARGIN = 0.3  # metres around a box that a window must hold too, as a trigger may overhang
_SPOTS = 256


class Shown(NamedTuple):
    """A sample, and beside it what measurement needs and the detector must not see."""

    sample: Sample
    owners: Ints  # (N,): the object of each trigger point; -1 for others, and on cut objects
    objects: Ints  # (M,): the object behind each of the sample's boxes


class _Prepared(NamedTuple):
    ground: Floats  # (3,)
    spots: Floats  # (K, 3): clean points to centre windows on, spread evenly over the ground
    picture: Picture | None


class Batches:
    def __init__(
        self,
        frames: Frames,
        classes: Sequence[str],
        bounds: Bounds,
        recipe: Recipe,
        seed: int,
        images: bool = False,
        favoured: Collection[str] = (),
        rank: int = 0,
    ) -> None:
        """The frames with the ids in `favoured` take every other draw."""
        self.frames, self.classes, self.bounds = frames, classes, bounds
        self.recipe, self.seed, self.rank = recipe, seed, rank
        self.bank = ObjectBank(classes, recipe.augmentation)
        self._prepared: list[_Prepared] = []
        self._cache: dict[int, Scene] = {}
        cached_bytes = trainable = 0
        pools: list[list[int]] = [[], []]
        for index, frame in enumerate(track(frames, "reading frames", len(frames))):
            scene = Scene.of(frame, classes)
            self.bank.add(frame)
            pools[frame.id in favoured].append(index)
            spots = _even_spots(frame.clean.points, bounds, generator("spots", frame.id))
            picture = Picture.of(frame.camera) if images else None
            self._prepared.append(_Prepared(ground_of(frame.clean), spots, picture))
            trainable += int(np.count_nonzero(scene.labels >= 0))
            cached_bytes += scene.points.nbytes + scene.owners.nbytes
            if cached_bytes <= _CACHE_BYTES:
                self._cache[index] = scene
        self._pools = [pool for pool in pools if pool]
        if not trainable:
            raise InputError(
                f"the training frames hold no {', '.join(classes)}; --class-map renames classes"
            )

    def __len__(self) -> int:
        return self.recipe.step_count(len(self.frames))

    def __getitem__(self, step: int) -> list[Shown]:
        """This process's part of the batch."""
        size = self.recipe.frames_per_step // self.recipe.processes
        first = step * self.recipe.frames_per_step + self.rank * size
        draws = range(first, first + size)
        return [shown for draw in draws for shown in self._draw(draw)]

    def _draw(self, draw: int) -> list[Shown]:
        turn, side = divmod(draw, len(self._pools))
        pool = self._pools[side]
        passes, position = divmod(turn, len(pool))
        index = pool[_order(self.seed, passes, len(pool))[position]]
        scene = self._cache.get(index) or Scene.of(self.frames[index], self.classes)
        ground, spots, picture = self._prepared[index]
        rng, settings = generator(self.seed, "draw", draw), self.recipe.augmentation
        own_objects = len(scene.boxes)
        motion = Motion.random(settings, rng)
        scene = motion.apply(jostle(self.bank.paste(scene, ground, rng), settings, rng))
        if settings.clutter:
            scene = clutter(scene, settings.clutter, generator(self.seed, "clutter", draw))
        zooms = settings.image_zoom
        picture = picture and motion.follow(picture, rng.uniform(min(zooms), max(zooms)))
        # Shuffling comes last: it uses more random numbers when a trigger adds points.
        if self.recipe.sampling == "frames":
            parts = [self._whole(scene, rng)]
        else:
            windows = self._windows(scene, own_objects, transform(spots, motion.matrix()), rng)
            parts = _cut(scene, windows, rng)
        return [part._replace(sample=replace(part.sample, picture=picture)) for part in parts]

    def _whole(self, scene: Scene, rng: np.random.Generator) -> Shown:
        centres = scene.true_boxes[:, :2]
        inside: Mask = np.all((centres > self.bounds[:2]) & (centres < self.bounds[3:5]), axis=1)
        order = rng.permutation(len(scene.points))
        return _show(scene, order, None, inside, np.zeros_like(inside))

    def _windows(
        self, scene: Scene, own_objects: int, spots: Floats, rng: np.random.Generator
    ) -> list[Window]:
        settings = self.recipe.windows
        trained = np.flatnonzero(scene.labels >= 0)
        own, pasted = trained[trained < own_objects], trained[trained >= own_objects]
        windows = []
        for kind, pick, dx, dy in rng.random((settings.per_frame, 4)):
            if kind < settings.on_own_objects and len(own):
                places = scene.true_boxes[own]
            elif kind < settings.on_own_objects + settings.on_pasted_objects and len(pasted):
                places = scene.true_boxes[pasted]
            else:
                places = spots
            x, y = places[int(pick * len(places)), :2]
            # The place falls anywhere in the middle half of the window.
            size = settings.size
            windows.append(Window(x - size * (0.25 + dx / 2), y - size * (0.25 + dy / 2), size))
        return windows


@lru_cache(maxsize=2)
def _order(seed: int, passes: int, frames: int) -> Ints:
    return generator(seed, "order", passes).permutation(frames)


def _even_spots(points: Floats, bounds: Bounds, rng: np.random.Generator) -> Floats:
    xyz = points[:: len(points) // (8 * _SPOTS) + 1, :3].astype(np.float64)
    xyz = xyz[((xyz > bounds[:3]) & (xyz < bounds[3:])).all(axis=1)]
    if not len(xyz):
        return np.zeros((1, 3))
    # Points thin out with the square of the range.
    weights = 1 + np.square(xyz[:, :2]).sum(axis=1)
    return xyz[rng.choice(len(xyz), _SPOTS, p=weights / weights.sum())]


def _cut(scene: Scene, windows: Sequence[Window], rng: np.random.Generator) -> list[Shown]:
    outline = corners(scene.true_boxes)[..., :2]
    low, high = outline.min(axis=1) - _EDGE_MARGIN, outline.max(axis=1) + _EDGE_MARGIN
    x, y = scene.points[:, 0].copy(), scene.points[:, 1].copy()
    shown = []
    for window in windows:
        start = np.array(window[:2], np.float32)
        end = start + np.float32(window.size)
        within = np.flatnonzero((x >= start[0]) & (x < end[0]) & (y >= start[1]) & (y < end[1]))
        whole = ((low >= start) & (high <= end)).all(axis=1)
        touched = ((high > start) & (low < end)).all(axis=1)
        shown.append(_show(scene, rng.permutation(within), window, whole, touched & ~whole))
    return shown


def _show(scene: Scene, points: Ints, window: Window | None, whole: Mask, cut: Mask) -> Shown:
    trained = scene.labels >= 0
    objects, cut = np.flatnonzero(whole & trained & scene.labelled), cut & trained
    sample = Sample(
        scene.points.take(points, axis=0),
        *(scene.boxes[objects], scene.labels[objects]),
        window,
        *(scene.true_boxes[cut], scene.labels[cut]),
    )
    owners = scene.owners[points]
    owners[~np.append(whole, True)[owners]] = -1
    return Shown(sample, owners, objects)
