"""Every check over a data set, with only a summary of each frame in memory."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lidar_audit.records.frame import Frame, Objects, spread_indices
from lidar_audit.scanning.checks import beams, boxes, density, rounding, structures, unlabelled
from lidar_audit.scanning.checks.base import Check, DoesNotApplyError, Spots
from lidar_audit.scanning.sample import Sample
from lidar_audit.scanning.scene import Scene
from lidar_audit.support.parallel import mapped
from lidar_audit.support.progress import track

CHECKS: tuple[type[Check[Any]], ...] = (
    *(beams.OffBeam, beams.FreeSpace, beams.SharedRays),
    *(density.NearDuplicates, density.Crowding, rounding.Rounding),
    *(boxes.BoxSize, boxes.BoxFit, unlabelled.Unlabelled),
    *(structures.RareShape, structures.RareIntensity, structures.Saturation),
)
_SAMPLE_FRAMES = 24


class Summary(NamedTuple):
    id: str
    objects: Objects
    by_check: dict[str, Any]  # without the checks that could not judge this frame


class Scanner:
    """Learns what is usual from the frames themselves. `read` gives one by its index."""

    def __init__(self, read: Callable[[int], Frame], frames: int) -> None:
        self.sample = Sample([Scene(read(k)) for k in spread_indices(frames, _SAMPLE_FRAMES)])
        self.checks: dict[str, Check[Any]] = {}
        self.reasons: dict[str, str] = {}  # by check: why it did not run
        for kind in CHECKS:
            try:
                self.checks[kind.name] = kind(self.sample)
            except DoesNotApplyError as error:
                self.reasons[kind.name] = str(error)
        with mapped(lambda index: self.summarise(read(index)), frames) as summaries:
            self.summaries = list(track(summaries, "scanning", frames))
        labelled = any(len(summary.objects) for summary in self.summaries)
        for name, check in list(self.checks.items()):
            try:
                if not (labelled or check.of_sensor):
                    raise DoesNotApplyError("there are no labels")
                if not (judged := [s.by_check[name] for s in self.summaries if name in s.by_check]):
                    raise DoesNotApplyError(check.leaves_out)
                check.learn(judged)
            except DoesNotApplyError as error:
                self.reasons[name] = str(error)
                del self.checks[name]

    def summarise(self, frame: Frame) -> Summary:
        scene = Scene(frame)
        parts = {name: check.summarise(scene) for name, check in self.checks.items()}
        return Summary(frame.id, frame.objects, {k: v for k, v in parts.items() if v is not None})

    def spots(self, summaries: Sequence[Summary]) -> list[dict[str, Spots]]:
        """For each frame, by check."""
        found: list[dict[str, Spots]] = [{} for _ in summaries]
        for name, check in self.checks.items():
            if judged := [k for k, summary in enumerate(summaries) if name in summary.by_check]:
                spots = check.spots([summaries[k].by_check[name] for k in judged])
                for k, each in zip(judged, spots, strict=True):
                    found[k][name] = each
        return found


def worst_score(by_check: dict[str, Spots]) -> float:
    return float(max((spots[:, 3].max(initial=0) for spots in by_check.values()), default=0))
