"""The public function that ranks materials as MOBA does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.sensor.materials import MATERIALS, read_materials
from lidar_audit.sensor.ranking import Ranking, Scoring, rank
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, atomic, require_new
lazy from lidar_audit.report.material_plot import draw_materials

_PLOT_FORMATS = (".png", ".pdf", ".svg")


def materials(
    file: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    plot: PathLike | None = None,
) -> Ranking:
    """MOBA's four materials, and any in the TOML `file`, by the score of its Eq. 1.

    `settings` is like `{"water": 0.5}`. `plot` is a new file for reflectance by angle.
    """
    scoring = Scoring.parse(settings or {}, "materials")
    known = MATERIALS | (read_materials(Path(file)) if file else {})
    if plot:
        path = Path(plot)
        if path.suffix.lower() not in _PLOT_FORMATS:
            raise InputError(f"{path}: a plot's name must end in {', '.join(_PLOT_FORMATS)}")
        require_new(path)
        figure = draw_materials({name: each.wet(scoring.water) for name, each in known.items()})
        with atomic(path) as draft:
            figure.savefig(draft, format=path.suffix[1:].lower())
    return rank(known, scoring)
