"""`scan`'s beam checks as an input filter."""

from dataclasses import replace

from lidar_audit.defences.base import Detect, Guard, Kit, Watch, Watched
from lidar_audit.records.frame import Frame, spread
from lidar_audit.sensor.free_space import BeamOrder
from lidar_audit.sensor.survey import SensorSurvey

_FRAMES = 24


class OffBeam(Guard):
    """Drops points that lie on none of the sensor's beams, as the trusted frames show them."""

    free_space: bool = False  # and those in space that other rays passed through

    def wrap(self, detect: Detect, kit: Kit) -> Watch:
        sensor = SensorSurvey([frame.points for frame in spread(kit.trusted, _FRAMES)])

        def watch(frame: Frame) -> Watched:
            if not (placed := sensor.place(frame.points)):
                return Watched(detect(frame), len(frame.points))
            dropped = placed.stray
            if self.free_space:
                dropped = dropped | BeamOrder(frame.points, placed).passed_through()
            return Watched(
                detect(replace(frame, points=frame.points[~dropped])), int(dropped.sum())
            )

        return watch
