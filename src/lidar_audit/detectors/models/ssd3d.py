"""3DSSD (Yang et al., 2020). The full size is MMDetection3D's KITTI model for cars."""

import math
from collections.abc import Sequence
from typing import Literal, Self, cast

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from lidar_audit.detectors.base import Bounds, Detector, Losses, Model, check_bounds
from lidar_audit.detectors.layers import presets
from lidar_audit.detectors.layers.centre_head import CentreHead, CentreHeadSettings, Proposals
from lidar_audit.detectors.layers.rows import perceptron
from lidar_audit.detectors.layers.searches import farthest_points
from lidar_audit.detectors.layers.set_abstraction import Cloud, Focus, Grouping, Scale, take
from lidar_audit.detectors.weights.dialects import MMDETECTION3D_3DSSD
from lidar_audit.geometry.voxels import Grid, voxelise
from lidar_audit.records.arrays import Floats, Ints, Mask
from lidar_audit.records.frame import Detections
from lidar_audit.records.recipe import Augmentation, Recipe
from lidar_audit.records.sample import Sample
from lidar_audit.support.randomness import generator
from lidar_audit.support.settings import Settings


class Pick(Settings):
    """Farthest-point sampling among the points `start` to `stop` of a stage's input."""

    count: int = Field(ge=1)
    by: Literal["distance", "features"] = "distance"  # `features` adds them to the coordinates
    start: int = Field(0, ge=0)
    stop: int | None = Field(None, ge=1)


class Stage(Settings):
    picks: tuple[Pick, ...] = Field(min_length=1)
    scales: tuple[Scale, ...] = Field(min_length=1)
    channels: int = Field(ge=1)


class Ssd3dSettings(Settings):
    bounds: Bounds = (0, -40, -5, 70, 40, 3)
    points: int = Field(16384, ge=1)
    # Keep one point in each cube of this side first, so that the draw does not favour near ones.
    thinning: float | None = Field(None, ge=0.01)
    stages: tuple[Stage, ...] = Field(min_length=1)
    norm_momentum: float = Field(0.1, gt=0, le=1)
    head: CentreHeadSettings = CentreHeadSettings()

    @model_validator(mode="after")
    def _picks_have_points_to_pick_from(self) -> Self:
        check_bounds(self.bounds)
        available = self.points
        for stage in self.stages:
            if not all(range(available)[pick.start : pick.stop] for pick in stage.picks):
                raise ValueError(f"a pick lies beyond the {available} points of its stage")
            available = sum(pick.count for pick in stage.picks)
        return self


class Ssd3d(Detector):
    def __init__(self, settings: Ssd3dSettings) -> None:
        super().__init__()
        self.settings, self.bounds, self.classes = settings, settings.bounds, settings.head.classes
        self.groupings, self.merges = nn.ModuleList(), nn.ModuleList()
        channels, momentum = 1, settings.norm_momentum
        for stage in settings.stages:
            grouping, channels = Grouping(channels, stage.scales, True, momentum), stage.channels
            self.groupings.append(grouping)
            self.merges.append(
                perceptron(grouping.out_channels, channels, momentum=momentum, eps=1e-5, bias=True)
            )
        self.head = CentreHead(channels, settings.head, momentum)

    def forward(self, points: Tensor, focus: Focus | None = None) -> Proposals:
        """From `(B, N, 4)` points. Gradients reach their coordinates and reflectance.

        A `focus` leaves out far candidates, and changes neither values nor gradients of the rest.
        """
        cloud, last = Cloud(points[..., :3], points[..., 3:]), len(self.groupings) - 1
        moving = focus.moving if focus else 0
        for stage, grouping in enumerate(self.groupings):
            # Sampling by features needs all that the stage before gives.
            wanted = focus.wanted + self.head.reach if focus and stage == last else math.inf
            own = focus and Focus(focus.place, moving, wanted)
            cloud = self.abstract(stage, cloud, self.pick(stage, cloud), own)
            moving += cast(Grouping, grouping).radius
        return self.head(cloud, focus)

    def pick(self, stage: int, cloud: Cloud) -> Tensor:
        """`(B, M)` indices of a stage's centres among its input."""
        chosen = []
        for pick in self.settings.stages[stage].picks:
            rows = cloud.xyz if pick.by == "distance" else torch.cat(cloud, dim=2)
            chosen.append(farthest_points(rows[:, pick.start : pick.stop], pick.count) + pick.start)
        return torch.cat(chosen, dim=1)

    def abstract(
        self, stage: int, cloud: Cloud, centres: Tensor, focus: Focus | None = None
    ) -> Cloud:
        xyz = take(cloud.xyz, centres)
        rows = self.merges[stage](self.groupings[stage](cloud, xyz, focus))
        return Cloud(xyz, rows.unflatten(0, centres.shape))

    def losses(self, samples: Sequence[Sample]) -> Losses:
        points, drawn = zip(*(self.draw(sample.points) for sample in samples), strict=True)
        proposals = self(torch.from_numpy(np.stack(points)).to(self.device))
        terms, matched = self.head.losses(proposals, samples)
        kept = [_marked(rows, sample) for rows, sample in zip(drawn, samples, strict=True)]
        return Losses(terms, kept, matched)

    def predict(self, sample: Sample) -> Detections:
        points, drawn = self.draw(sample.points)
        found = self.head.detections(self(torch.from_numpy(points[None]).to(self.device)))
        return found[np.full(len(found), len(drawn) > 0)]

    def kept(self, sample: Sample) -> Mask:
        return _marked(self.draw(sample.points)[1], sample)

    def hidden_weights(self) -> list[Tensor]:
        outputs = {
            branch[-1] for branch in (self.head.shift, self.head.classify, self.head.regress)
        }
        layers = (m for m in self.modules() if isinstance(m, nn.Linear) and m not in outputs)
        return [layer.weight for layer in layers if layer.in_features > 4]

    def draw(self, points: Floats) -> tuple[Floats, Ints]:
        """Just as many points as the network takes, and their indices.

        The draw is the same on every run. A short scan is repeated, and an empty one is zeros.
        """
        settings, (low, high) = self.settings, np.reshape(self.bounds, (2, 3))
        # Without thinning, one cell spans the bounds and keeps all its points.
        cell = np.full(3, settings.thinning) if settings.thinning else high - low
        grid = Grid(
            tuple(low), tuple(cell), tuple(np.ceil((high - low) / cell).astype(int).tolist())
        )
        order = generator("3dssd").permutation(len(points))
        cap = 1 if settings.thinning else len(points)
        inside = order[voxelise(points.take(order, axis=0), grid, cap, len(points)).of_point >= 0]
        if not len(inside):
            return np.zeros((settings.points, 4), np.float32), inside
        drawn = np.resize(inside, settings.points)
        return points.take(drawn, axis=0), drawn


def _marked(rows: Ints, sample: Sample) -> Mask:
    return np.bincount(rows, minlength=len(sample.points)) > 0


def _scales(*rows: tuple[float, int, tuple[int, ...]]) -> tuple[Scale, ...]:
    return tuple(Scale(radius=r, neighbours=k, channels=widths) for r, k, widths in rows)


_TRAINING = Recipe(
    passes=160,
    frames_per_step=4,
    schedule="steps",
    drops=(90 / 160, 120 / 160),
    learning_rate=0.002,
    betas=(0.9, 0.999),
    weight_decay=0,
    augmentation=Augmentation(
        paste={"Car": 15},
        paste_on_ground=False,
        object_shift=(1, 1, 0),
        object_rotation=torch.pi / 3,
        scale=0.1,
    ),
)

FULL = Model(
    summary="Point-based, for cars, with input gradients. Loads MMDetection3D's checkpoints.",
    build=Ssd3d,
    settings=Ssd3dSettings(
        stages=(
            Stage(
                picks=(Pick(count=4096),),
                scales=_scales(
                    (0.2, 32, (16, 16, 32)), (0.4, 32, (16, 16, 32)), (0.8, 64, (32, 32, 64))
                ),
                channels=64,
            ),
            Stage(
                picks=(Pick(count=512, by="features"), Pick(count=512)),
                scales=_scales(
                    (0.4, 32, (64, 64, 128)), (0.8, 32, (64, 64, 128)), (1.6, 64, (64, 96, 128))
                ),
                channels=128,
            ),
            Stage(
                picks=(Pick(count=256, by="features", stop=512), Pick(count=256, start=512)),
                scales=_scales(
                    (1.6, 32, (128, 128, 256)),
                    (3.2, 32, (128, 192, 256)),
                    (4.8, 32, (128, 256, 256)),
                ),
                channels=256,
            ),
        )
    ),
    training=_TRAINING,
    fine_tuning=_TRAINING.model_copy(update={"passes": 40, "learning_rate": 2e-4}),
    dialects=(MMDETECTION3D_3DSSD,),
)

SMALL = Model(
    summary="A narrow 3DSSD with two stages, on thinned scans.",
    build=Ssd3d,
    settings=Ssd3dSettings(
        bounds=(0, -40, -3, 70, 40, 1),
        points=8192,
        thinning=0.2,
        stages=(
            Stage(picks=(Pick(count=2048),), scales=_scales((0.7, 12, (16, 32))), channels=32),
            Stage(
                picks=(Pick(count=384, by="features"), Pick(count=128)),
                scales=_scales((2.0, 24, (32, 64))),
                channels=64,
            ),
        ),
        head=CentreHeadSettings(
            candidates=384,
            shift_channels=64,
            scales=_scales((2.5, 8, (64, 128))),
            shared_channels=(128,),
            smooth_l1_beta=0.1,
            min_score=0.02,
        ),
    ),
    **presets.small_recipes(
        5000, sampling="frames", frames_per_step=2, augmentation=Augmentation(paste={"Car": 25})
    ),
)
