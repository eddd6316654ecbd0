"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from lidar_audit.support.errors import InputError
lazy from lidar_audit.data.formats import Dataset, open_split
lazy from lidar_audit.data.reading import Reading
lazy from lidar_audit.support.settings import parse_assignments

Data = Annotated[Path, Argument(metavar="DATA", help="A data set's folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Split = Annotated[str | None, Option(help="A list in ImageSets, or 'all'.")]
Format = Annotated[
    str | None, Option("--format", help="kitti or nuscenes, if the folder leaves it unclear.")
]
Columns = Annotated[int | None, Option(help="Floats per point in a scan, if not the format's.")]
Sweeps = Annotated[int | None, Option(help="Sweeps merged in a nuScenes frame, if not 10.")]
ClassMap = Annotated[
    list[str] | None, Option(metavar="OLD=NEW,...", help="Rename classes, as in Vehicle=Car.")
]
Model = Annotated[str, Option(help="A name from 'lidar-audit list', or package.module:name.")]
Weights = Annotated[str, Option(help="A model file, a checkpoint, or hf:OWNER/NAME.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(help="The same seed gives the same result on a CPU.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]


def changes(assignments: list[str] | None) -> dict[str, Any]:
    return parse_assignments(assignments or [])


def class_names(pairs: list[str] | None) -> dict[str, str]:
    names = {}
    for pair in (pair for text in pairs or [] for pair in text.split(",") if pair.strip()):
        old, _, new = (part.strip() for part in pair.partition("="))
        if len(old.split()) != 1 or len(new.split()) != 1:
            raise InputError(f"--class-map {pair}: expected OLD=NEW, each one word")
        names[old] = new
    return names


def reading(
    layout: str | None, columns: int | None, class_map: list[str] | None, sweeps: int | None = None
) -> dict[str, Any]:
    """Those of the reading options that were given."""
    names = class_names(class_map) or None
    options = {"format": layout, "columns": columns, "class_map": names, "sweeps": sweeps}
    return {key: value for key, value in options.items() if value is not None}


def dataset(path: Path, split: str | None, usual: str, options: dict[str, Any]) -> Dataset:
    return open_split(path, split, usual, Reading.parse(options, str(path)))
