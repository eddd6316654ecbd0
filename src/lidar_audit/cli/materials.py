"""The command that ranks materials."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import lidar_audit
from lidar_audit.cli import options as shared
from lidar_audit.cli import output


def materials(
    file: Annotated[Path | None, Option(help="A TOML file of further materials.")] = None,
    method: Annotated[
        Literal["stated", "normal", "backscatter"], Option(help="The angles that are averaged.")
    ] = "stated",
    weight: Annotated[float, Option(help="Of the specular part, in 0..1.")] = 0.2,
    water: Annotated[float, Option(help="The share that water covers, in 0..1.")] = 0,
    aperture: Annotated[float | None, Option(help="In metres: also give beam divergence.")] = None,
    added_divergence: Annotated[float, Option(help="By a curved surface, in radians.")] = 0,
    plot: Annotated[
        Path | None, Option(help="A new PNG, PDF or SVG of reflectance by angle.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Rank materials by MOBA's score at 905 nm."""
    settings: dict[str, Any] = {"method": method, "weight": weight, "water": water}
    settings |= {"aperture": aperture, "added_divergence": added_divergence}
    ranking = lidar_audit.materials(file, settings, plot=plot)
    rows = [("material", "specular", "diffuse", "score")]
    rows += [
        (each.name, f"{each.specular:.4f}", f"{each.diffuse:.4f}", f"{each.score:.4f}")
        for each in ranking.materials
    ]
    lines = output.columns(rows, right_from=1)
    if beam := ranking.beam:
        lines.append(
            f"Divergence: {1e3 * beam.planar:.3g} mrad off a plane, and {1e3 * beam.curved:.3g} "
            f"mrad off the curve, whose return is {beam.density:.1%} as dense"
        )
    output.show(as_json, ranking.model_dump(), *lines)
