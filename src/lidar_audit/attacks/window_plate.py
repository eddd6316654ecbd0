"""What MOBA and its baselines share: a small plate on a car's rear window."""

from typing import Any

import numpy as np
from pydantic import Field, field_validator

from lidar_audit.attacks.dirty_label import DirtyLabelAttack
from lidar_audit.geometry.boxes import rotate
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame
from lidar_audit.sensor.materials import MATERIALS, Material
from lidar_audit.sensor.raycast import BLOCK, Solid
from lidar_audit.sensor.rescan import Surfaces
from lidar_audit.support.settings import suggest

_THICKNESS = 1e-4  # metres


class WindowPlate(DirtyLabelAttack):
    """A subclass says which points stand for the plate. Rays meet the same plate in all."""

    width: float = Field(0.2, gt=0, le=2)
    height: float = Field(0.3, gt=0, le=2)
    mount_height: float = Field(0.75, ge=0, le=1.5)  # as a share of the box's height
    mount_depth: float = Field(0, ge=0, le=1)  # forward of its rear face, as a share of its length
    material: str | Material = "titanium-dioxide"
    water: float = Field(0, ge=0, le=1)  # the share of the plate that it covers

    @field_validator("material", mode="before")
    @classmethod
    def _material_is_known(cls, value: Any) -> Any:
        if not isinstance(value, str):
            return Material.model_validate(value)
        if value not in MATERIALS:
            hint = suggest(value, MATERIALS) or f"; choose from {', '.join(MATERIALS)}"
            raise ValueError(f"unknown material '{value}'{hint}")
        return value

    @property
    def surface(self) -> Material:
        dry = MATERIALS[self.material] if isinstance(self.material, str) else self.material
        return dry.wet(self.water)

    def suits(self, box: Floats) -> bool:
        """The rear must face the sensor."""
        return bool(self.centre(box)[:2] @ [np.cos(box[6]), np.sin(box[6])] > 0)

    def centre(self, box: Floats) -> Floats:
        local = np.array([self.mount_depth - 0.5, 0, self.mount_height - 0.5]) * box[3:6]
        return box[:3] + rotate(local, box[6])

    def facing(self, box: Floats) -> float:
        """The bearing of the sensor's axis that is nearest to the plate. Ahead, it is 0."""
        x, y, _ = self.centre(box)
        return float(np.round(np.arctan2(y, x) / (np.pi / 2)) * np.pi / 2)

    def plate(self, box: Floats, yaw: float, reflectance: float = 0) -> Solid:
        x, y, z = self.centre(box)
        return Solid(BLOCK, x, y, z, _THICKNESS, self.width, self.height, reflectance, yaw)

    def patch(self, box: Floats, y: Floats, z: Floats, intensity: Floats | float) -> Floats:
        """`(K, 4)` from offsets across the axis that it faces."""
        xyz = rotate(np.column_stack([np.zeros(len(y)), y, z]), self.facing(box)) + self.centre(box)
        return np.column_stack([xyz, np.broadcast_to(intensity, len(y))])

    def surfaces(self, frame: Frame, row: int, rng: np.random.Generator) -> Surfaces:
        """Upright, and turned with the car."""
        box = frame.objects.boxes[row]
        return Surfaces(np.array([self.plate(box, box[6])]), self.surface)
