"""How a data set's files are to be understood."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveInt

from lidar_audit.support.settings import Settings

PER_METRE = {"m": 1, "cm": 100, "mm": 1000}


def _as_pair(value: Any) -> Any:
    return value.lower().split("x") if isinstance(value, str) else value


def _as_spelt_here(value: Any) -> Any:
    return value.lower().replace("center", "centre") if isinstance(value, str) else value


_SPELT = BeforeValidator(_as_spelt_here)
Unit = Annotated[Literal["m", "cm", "mm"], _SPELT]
SizeOrder = Annotated[Literal["lwh", "lhw", "wlh", "whl", "hlw", "hwl"], _SPELT]
Origin = Annotated[Literal["bottom", "centre"], _SPELT]
BOX_FORM = ("label_unit", "size_order", "origin", "angle_unit")
"""The settings that say how a box is written."""


class Reading(Settings):
    """Where a setting is none, the format's own is taken, and data that belies it is refused."""

    format: str | None = None  # kitti, plain, nuscenes, or package.module:name
    columns: int | None = Field(None, ge=3, le=16)
    intensity: float | None = Field(None, gt=0)  # the value of full reflectance
    unit: Unit | None = None  # of the scans
    label_folder: str | None = None
    label_unit: Unit | None = None
    size_order: SizeOrder | None = None
    origin: Origin | None = None  # of a label's box
    angle_unit: Annotated[Literal["radians", "degrees"], _SPELT] | None = None
    class_map: dict[str, str] = {}
    camera: bool = True
    image_size: Annotated[tuple[PositiveInt, PositiveInt] | None, BeforeValidator(_as_pair)] = None
    val_share: float | None = Field(None, gt=0, lt=1)  # in place of split lists
    sweeps: int = Field(10, ge=1, le=100)  # merged in a nuScenes frame, its own included

    @property
    def changes_labels(self) -> bool:
        return any(getattr(self, key) for key in ("class_map", *BOX_FORM))


def reordered(given: str, wanted: str) -> list[int]:
    """The columns that turn sizes in one order, such as `hwl`, into another."""
    return [given.index(letter) for letter in wanted]


def as_option(key: str, value: str) -> str:
    return f"--{key.replace('_', '-')} {value}"
