"""Typed settings: validation, `KEY=VALUE` overrides, and errors that name the fix."""

import difflib
import tomllib
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from lidar_audit.support.errors import InputError

Table = dict[str, Any]
OPEN_TABLES = ("paste", "paste_min_points", "class_map")  # whose keys are the user's own


class Settings(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, table: Mapping[str, Any], where: str) -> Self:
        """Validate `table`. `where` names its origin in the error."""
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            # A misspelt key also leaves the right one missing; the misspelling is the cause.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            hint = suggest(str(fault["loc"][-1]), _keys(cls))
            raise InputError(f"{where}: unknown setting '{key}'{hint}")
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(f"{where}: {key}: {cause}" if key else f"{where}: {cause}")

    def updated(self, changes: Mapping[str, Any], where: str) -> Self:
        """A validated copy, with nested tables merged key by key."""
        return self.parse(merged(self.model_dump(), changes), where)


def suggest(word: str, known: Iterable[str]) -> str:
    """A clause that names the closest known word, or nothing."""
    closest = difflib.get_close_matches(word, sorted(set(known) - {word}), n=1)
    return f"; did you mean '{closest[0]}'?" if closest else ""


def merged(table: Mapping[str, Any], changes: Mapping[str, Any]) -> Table:
    """Nested tables merge key by key, but `{}` empties one that lists classes."""
    result = dict(table)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        emptied = not value and key in OPEN_TABLES
        result[key] = merged(result[key], value) if nested and not emptied else value
    return result


def parse_assignments(assignments: Iterable[str]) -> Table:
    """Read `a.b=VALUE` texts as `{"a.b": VALUE}`. A value is TOML, `none`, or a bare word."""
    table: Table = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals):
            raise InputError(f"--set {assignment}: expected KEY=VALUE")
        try:
            table[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            table[key] = None if text.lower() == "none" else text
    return table


def nested(dotted: Mapping[str, Any]) -> Table:
    """Turn `{"a.b": 1}` into `{"a": {"b": 1}}`."""
    table: Table = {}
    for path, value in dotted.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        table = merged(table, value)
    return table


def dotted(table: Mapping[str, Any]) -> Table:
    """Turn `{"a": {"b": 1}}` into `{"a.b": 1}`."""
    flat: Table = {}
    for key, value in table.items():
        if value and isinstance(value, Mapping):
            flat |= {f"{key}.{inner}": item for inner, item in dotted(value).items()}
        else:
            flat[key] = value
    return flat


def _keys(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return {key for table in tables for key in table.get("properties", ())}
