"""Reading a study file: its scale, its paths, and changes to it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.attacks import ATTACKS
from lidar_audit.attacks.mirage import BUNDLED_TRIGGER
from lidar_audit.defences import DEFENCES
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.weights.sources import HUB
from lidar_audit.records.results import Scale
from lidar_audit.study.axes import PATH_KEYS
from lidar_audit.study.expansion import expanded
from lidar_audit.study.spec import StudySpec
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, read_toml
from lidar_audit.support.settings import OPEN_TABLES, Table, dotted, merged, nested, suggest

BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "bundled").glob("*.toml"))}
_BUILT_IN = {*ATTACKS, *DEFENCES, *MODELS}


def read_study(
    study: PathLike, changes: Mapping[str, Any], scale: Scale | None = None
) -> StudySpec:
    """A bundled study or a TOML file, at one of its scales, with `changes` under dotted keys."""
    path = BUNDLED.get(str(study), Path(study))
    if not path.is_file():
        hint = suggest(str(study), BUNDLED) or f" ({', '.join(BUNDLED)})"
        raise InputError(f"{study}: no such file or bundled study{hint}")
    table = _with_paths_from(
        path.parent, _at_scale(_in_lower_case(read_toml(path)), scale, str(study))
    )
    for key, value in changes.items():
        table = _changed(table, key, value, str(study))
    return StudySpec.parse(expanded(table, str(study)), str(study)).narrowed()


def _in_lower_case(value: Any, key: str = "") -> Any:
    """Keys, and the names of what is built in. A user's own names keep their case."""
    if isinstance(value, list):
        return [_in_lower_case(item, key) for item in value]
    if isinstance(value, str):
        return value.lower() if key in ("name", "model") and value.lower() in _BUILT_IN else value
    if not isinstance(value, dict) or key in (*OPEN_TABLES, "small", "settings"):
        return value
    table = {name.lower(): _in_lower_case(item, name.lower()) for name, item in value.items()}
    # Keys that differ in case alone are left for validation to refuse.
    return value if len(table) < len(value) or ":" in str(table.get("name")) else table


def _at_scale(table: Table, scale: Scale | None, where: str) -> Table:
    """The table `small` holds changes, with the keys that `--set` takes."""
    small = table.pop("small", None)
    if scale not in (None, "paper", "small"):
        raise InputError(f"unknown scale '{scale}'; choose paper or small")
    if "scale" in table or not isinstance(small, dict | None):
        raise InputError(f"{where}: a second scale is a table [small], which --scale chooses")
    if small is None:
        if scale:
            raise InputError(f"{where}: has one scale only; leave out --scale")
        return table
    # A change to one victim or attack has the longer key, and wins over a change to all.
    changes = sorted(dotted(small).items(), key=lambda change: change[0].count("."))
    for key, value in changes if scale == "small" else ():
        table = _changed(table, key, value, where)
    return {**table, "scale": scale or "paper"}


def _with_paths_from(folder: Path, value: Any, key: str = "") -> Any:
    if isinstance(value, dict) and key != "settings":
        return {name: _with_paths_from(folder, item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_paths_from(folder, item, key) for item in value]
    if key in PATH_KEYS and isinstance(value, str) and not _is_a_name(value):
        return str(folder / Path(value).expanduser())
    return value


def _is_a_name(value: str) -> bool:
    return value.startswith(HUB) or value == BUNDLED_TRIGGER


def _sections(value: Any) -> list[Table]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
    ]


def _changed(table: Table, key: str, value: Any, where: str) -> Table:
    """`attack.rate` changes every attack; `attack.moba.rate` and `attack.1.rate` just that one."""
    part, _, rest = key.partition(".")
    if part not in ("victim", "attack", "defence") or not rest:
        return merged(table, nested({key: value}))
    sections = _sections(table.get(part))
    selector, _, inner = rest.partition(".")
    named = [
        selector in (str(index), section.get("name"), section.get("model"))
        for index, section in enumerate(sections)
    ]
    if any(named) and not inner:
        raise InputError(f"{where}: '{key}' names no setting")
    change = nested({inner if any(named) else rest: value})
    changed = [
        merged(section, change) if chosen or not any(named) else section
        for section, chosen in zip(sections, named, strict=True)
    ]
    return {**table, part: changed}
