"""Lists in a study file: each gives a table one variant for each of its values."""

import itertools
import math
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Table, merged, nested

MAX_CELLS = 10_000
PATH_KEYS = ("path", "weights", "pretrain_on", "trigger_file", "recordings")


def variants(
    table: Table, kinds: tuple[type[BaseModel], ...], where: str
) -> list[tuple[Table, Table]]:
    """Each combination: the values on its axes by dotted key, and the table that holds them.

    `kinds` declare the table's settings. One that takes a list is swept by a list of lists.
    """
    axes = dict(_axes(table, _depths(kinds)))
    for key, values in axes.items():
        if len({repr(value) for value in values}) < len(values):
            raise InputError(f"{where}: {key}: a value is listed twice")
    require_few(math.prod(map(len, axes.values())), where)
    places = (dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values()))
    return [({k: _shown(k, v) for k, v in at.items()}, merged(table, nested(at))) for at in places]


def require_few(cells: int, where: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"{where}: gives {cells:,} cells, and the limit is {MAX_CELLS:,}; split it"
        )


def _shown(key: str, value: Any) -> Any:
    """A file goes by its name and folder alone, as a report is passed around."""
    is_path = key.rpartition(".")[2] in PATH_KEYS and isinstance(value, str)
    return "/".join(Path(value).parts[-2:]) if is_path else value


def _axes(
    table: Table, depths: Mapping[str, float], parent: str = ""
) -> Iterator[tuple[str, list[Any]]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", each) for inner, each in _axes(value, depths, key))
        elif value and _depth(value) > depths.get(key, depths.get(f"{parent}.*", math.inf)):
            yield key, list(value)


def _depth(value: Any) -> int:
    return 1 + max(map(_depth, value), default=0) if isinstance(value, list | tuple) else 0


@cache
def _depths(kinds: tuple[type[BaseModel], ...]) -> dict[str, float]:
    """By a setting's name, how many lists deep its own value goes. The first kind decides."""
    depths: dict[str, float] = {}
    for schema in (kind.model_json_schema() for kind in kinds):
        for table in (schema, *schema.get("$defs", {}).values()):
            for name, field in table.get("properties", {}).items():
                depths.setdefault(name, _declared_depth(field))
                if isinstance(items := field.get("additionalProperties"), dict):
                    depths.setdefault(f"{name}.*", _declared_depth(items))
    return depths


def _declared_depth(field: Table) -> float:
    if options := field.get("anyOf"):
        return max(map(_declared_depth, options))
    if field.get("type") == "array":
        return 1 + max(map(_declared_depth, field.get("prefixItems") or [field.get("items", {})]))
    return 0 if field.keys() & {"type", "$ref", "enum"} else math.inf
