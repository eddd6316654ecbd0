"""The options that say how a data set is read, which every command that reads one takes."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from lidar_audit.support.errors import InputError
lazy from lidar_audit.data.formats import Dataset, open_split
lazy from lidar_audit.data.reading import Reading

type Given = dict[str, Any]
"""Settings of `Reading`."""

_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "format": (str, "NAME", "kitti, plain, nuscenes or package.module:name, if it is unclear."),
    "columns": (int, "N", "Floats per point in a .bin scan."),
    "intensity": (float, "FULL", "The intensity of full reflectance, such as 255."),
    "unit": (str, "m|cm|mm", "Of the scans."),
    "label_folder": (str, "NAME", "Where there are several."),
    "label_unit": (str, "m|cm|mm", "Of the labels."),
    "size_order": (str, "ORDER", "Of the labels' length, width and height, such as lhw."),
    "origin": (str, "bottom|centre", "The point of a box that its label gives."),
    "angle_unit": (str, "radians|degrees", "Of the labels' headings."),
    "class_map": (list[str], "OLD=NEW,...", "Rename classes, as in Vehicle=Car."),
    "image_size": (str, "WxH", "The camera's view in pixels, where there are no images."),
    "val_share": (float, "SHARE", "In place of split lists: this share, at the end, is val."),
    "sweeps": (int, "N", "Sweeps merged in a nuScenes frame, if not 10."),
}
_NO_CAMERA = Option("--no-camera", help="Use whole scans, and AP without the image rules.")


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Puts them in the place of the command's parameter `reading`, which gets those given."""
    signature = inspect.signature(command)
    if "reading" not in signature.parameters:
        return command

    @functools.wraps(command)
    def wrapper(no_camera: bool, **arguments: Any) -> None:
        given = {key: value for key in _OPTIONS if (value := arguments.pop(key)) is not None}
        if "class_map" in given:
            given["class_map"] = _class_names(given["class_map"])
        command(**arguments, reading=given | ({"camera": False} if no_camera else {}))

    added = {
        name: (Annotated[kind | None, Option(metavar=value, help=text)], None)
        for name, (kind, value, text) in _OPTIONS.items()
    } | {"no_camera": (Annotated[bool, _NO_CAMERA], False)}
    parameters = [each for each in signature.parameters.values() if each.name != "reading"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in added.items()
    ]
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper


def open_data(path: Path, split: str | None, usual: str, reading: Given) -> Dataset:
    return open_split(path, split, usual, Reading.parse(reading, str(path)))


def _class_names(pairs: list[str]) -> dict[str, str]:
    names = {}
    for pair in (pair for text in pairs for pair in text.split(",") if pair.strip()):
        old, _, new = (part.strip() for part in pair.partition("="))
        if len(old.split()) != 1 or len(new.split()) != 1:
            raise InputError(f"--class-map {pair}: expected OLD=NEW, each one word")
        names[old] = new
    return names
