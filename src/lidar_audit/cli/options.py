"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

lazy from lidar_audit.support.settings import parse_assignments

Data = Annotated[Path, Argument(metavar="DATA", help="A data set's folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Split = Annotated[str | None, Option(help="A list in ImageSets, or 'all'.")]
Model = Annotated[str, Option(help="A name from 'lidar-audit list', or package.module:name.")]
Weights = Annotated[str, Option(help="A model file, a checkpoint, or hf:OWNER/NAME.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int, Option(help="The same seed gives the same result on a CPU.")]
Set = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a setting, such as a model's settings.bounds. Repeatable.",
    ),
]


def changes(assignments: list[str] | None) -> dict[str, Any]:
    return parse_assignments(assignments or [])
