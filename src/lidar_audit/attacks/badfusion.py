"""A patch in the camera image, after BadFusion (IJCAI 2024)."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.spatial import KDTree

from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.attacks.moba import Moba
from lidar_audit.geometry.boxes import containing_box
from lidar_audit.geometry.projection import pixels
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Patch
from lidar_audit.records.frame import Frame

Byte = Annotated[int, Field(ge=0, le=255)]


class _InImage(DirtyLabelAttack):
    edits_images = True
    chooses_by_points = True

    side: int = Field(15, ge=1, le=500)  # pixels
    colour: tuple[Byte, Byte, Byte] = (255, 0, 0)

    def square_at(self, centre: Floats) -> Patch:
        left, top = np.round(centre - self.side / 2).astype(int).tolist()
        return Patch(left, top, left + self.side, top + self.side, self.colour)


class BadFusion(_InImage):
    """After BadFusion: a patch in the image alone, where the car's points project most densely."""

    def trigger(self, box: Floats, rng: np.random.Generator) -> Floats:
        return np.zeros((0, 4))

    def image_patch(self, frame: Frame, row: int) -> Patch | None:
        """Point fusion reads the image only where points fall, so that is where a patch counts."""
        own = frame.points[containing_box(frame.points, frame.objects.boxes[[row]]) >= 0]
        if not len(own):
            return None
        places = pixels(own, frame.view)
        crowds = KDTree(places).query_ball_point(places, self.side / 2, np.inf, return_length=True)
        return self.square_at(places[crowds.argmax()])


class BadFusionOnPlate(Moba, _InImage):
    """After BadFusion, as MOBA adapted it: the image patch and plain points, both at the plate."""

    intensity: float = Field(0.5, ge=0, le=1)
    fixed_depth: float | None = Field(10, ge=1)

    def image_patch(self, frame: Frame, row: int) -> Patch | None:
        return self.square_at(pixels(self.centre(frame.objects.boxes[row])[None], frame.view)[0])
