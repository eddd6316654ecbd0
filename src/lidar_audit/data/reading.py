"""How a data set's files are to be understood."""

from typing import Literal

from pydantic import Field

from lidar_audit.support.settings import Settings


class Reading(Settings):
    format: Literal["kitti", "nuscenes"] | None = None  # none: told by the folder's content
    columns: int | None = Field(None, ge=3, le=16)  # none: as the format has it
    class_map: dict[str, str] = {}
    sweeps: int = Field(10, ge=1, le=100)  # merged in a nuScenes frame, its own included
