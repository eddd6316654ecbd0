"""The search for objects whose label is missing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from sklearn.ensemble import ExtraTreesClassifier

from lidar_audit.geometry.projection import in_view, pixels
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.scanning.checks.base import Check, DoesNotApplyError, Spots
from lidar_audit.scanning.scene import Scene
from lidar_audit.support.randomness import generator

_LEAST_POINTS, _LEAST_LABELLED = 30, 100
_MOST_EXAMPLES = 5000
_FOLDS = 3
_DOUBTED, _SURE = 0.4, 0.97
_MARGIN = 10  # pixels around an unlabelled region
_LAYERS = 5
_TURNS = np.linspace(0, np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)]).astype(np.float32)
_LENGTH, _TOP = 4, 6  # columns of a thing's description, after its centre and range


class Things(NamedTuple):
    """A frame's clusters of an object's size, where it has labels."""

    descriptions: Floats  # (K, C) float32, each starting with its centre
    labelled: Mask  # (K,)
    fold: int


class Unlabelled(Check[Things]):
    """A cluster that looks like the labelled objects, but has no box."""

    name = "unlabelled"

    def summarise(self, scene: Scene) -> Things:
        frame, counts = scene.frame, np.bincount(scene.things)
        large = np.flatnonzero(counts >= _LEAST_POINTS)
        descriptions = _describe(scene.raised, scene.things, counts)
        boxed = (np.bincount(scene.things, scene.boxed >= 0) / counts)[large]
        length, top = descriptions[:, _LENGTH], descriptions[:, _TOP]
        kept = (length < 7) & (top > 0.9) & (top < 3) & in_view(descriptions, frame.camera)
        bare = boxed < 0.4
        if frame.camera and frame.dont_care is not None:
            places, regions = pixels(descriptions, frame.camera)[:, None], frame.dont_care
            within = (places >= regions[:, :2] - _MARGIN) & (places <= regions[:, 2:] + _MARGIN)
            bare &= ~np.any(np.all(within, axis=2), axis=1)
        kept &= bare | (boxed > 0.7)
        fold = int(generator("fold", frame.group).integers(_FOLDS))
        return Things(descriptions[kept], ~bare[kept], fold)

    def learn(self, summaries: Sequence[Things]) -> None:
        """No frame is scored by a model that saw its drive."""
        rows = np.concatenate([each.descriptions for each in summaries])
        labelled = np.concatenate([each.labelled for each in summaries])
        folds = np.concatenate([np.full(len(each.labelled), each.fold) for each in summaries])
        others = [np.flatnonzero(folds != fold) for fold in range(_FOLDS)]
        if min(np.bincount(labelled[k], minlength=2).min() for k in others) < _LEAST_LABELLED:
            raise DoesNotApplyError("too few labelled objects, or drives, to learn their looks")
        self._farthest = np.quantile(rows[labelled, 3], 0.99)
        # A missing label is itself a wrong example, so a second round does without the doubted.
        doubted = np.zeros(len(rows), np.bool_)
        for last in (False, True):
            self._models: list[Any] = []
            for own in (k[~doubted[k]] for k in others):
                own = own[:: len(own) // _MOST_EXAMPLES + 1]
                trees = ExtraTreesClassifier(
                    40, min_samples_leaf=2, max_features=0.4, random_state=0
                )
                self._models.append(trees.fit(rows[own, 3:], labelled[own]))
            if not last:
                doubted = ~labelled & (self._likeness(rows, folds) > _DOUBTED)

    def spots(self, summaries: Sequence[Things]) -> list[Spots]:
        bare = [each.descriptions[~each.labelled] for each in summaries]
        counts, rows = list(map(len, bare)), np.concatenate(bare)
        likeness = self._likeness(rows, np.repeat([each.fold for each in summaries], counts))
        scores = likeness / _SURE * (rows[:, 3] <= self._farthest)
        return np.split(np.column_stack([rows[:, :3], scores]), np.cumsum(counts)[:-1])

    def _likeness(self, rows: Floats, folds: Ints) -> Floats:
        likeness = np.zeros(len(rows))
        for fold, model in enumerate(self._models):
            if (own := folds == fold).any():
                likeness[own] = model.predict_proba(rows[own, 3:])[:, -1]
        return likeness


def _describe(raised: Floats, thing: Ints, counts: Ints) -> Floats:
    """`(K, C)` for the things with enough points: centre, range, sizes, intensity and profile."""
    rows = np.flatnonzero(counts[thing] >= _LEAST_POINTS)
    rows = rows[np.argsort(thing[rows].astype(np.int32), kind="stable")]
    counts = counts[counts >= _LEAST_POINTS]
    starts, own = np.cumsum(counts) - counts, np.arange(len(counts)).repeat(counts)
    x, y, z, intensity, clearance = raised.take(rows, axis=0).T.copy()

    def mean(values: Floats) -> Floats:
        return np.add.reduceat(values, starts, axis=-1) / counts

    def span(values: Floats) -> tuple[Floats, Floats]:
        return np.minimum.reduceat(values, starts, -1), np.maximum.reduceat(values, starts, -1)

    # The smallest rectangle around each, from above.
    sides = np.subtract(*span(_DIRECTIONS @ [x, y])[::-1]).reshape(2, len(_TURNS) // 2, -1)
    sides = sides[:, sides.prod(axis=0).argmin(axis=0), np.arange(len(counts))]
    reach, (low, high), ground = np.sqrt(x * x + y * y), span(z), mean(z - clearance)
    columns = [*map(mean, (x, y, z, reach)), sides.max(axis=0), sides.min(axis=0)]
    columns += [high - ground, low - ground, np.log(counts * mean(reach) ** 2)]
    columns += [mean(intensity), mean(intensity**2), mean(intensity == 0), span(intensity)[1]]

    layer = own * _LAYERS + ((z - low[own]) / (high - low + 1e-3)[own] * _LAYERS).astype(np.int64)
    depth, aside = reach - mean(reach)[own], np.hypot(x - mean(x)[own], y - mean(y)[own])
    points, *sums = (
        np.bincount(layer, values, len(counts) * _LAYERS).reshape(-1, _LAYERS)
        for values in (None, depth, aside, intensity)
    )
    profile = [points / counts[:, None], *(each / points.clip(min=1) for each in sums)]
    return np.column_stack([*columns, *profile]).astype(np.float32)
