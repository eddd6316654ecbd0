"""Look up a built-in by its name, or a user's own by `package.module:name`."""

import pkgutil
import sys
from collections.abc import Mapping
from typing import Any

from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import suggest


def locate(name: str, built_in: Mapping[str, str], kind: str) -> str:
    """The `package.module:name` that `name` stands for."""
    if name in built_in:
        return built_in[name]
    if ":" not in name:
        hint = suggest(name, built_in) or f"; choose from {', '.join(built_in)}"
        raise InputError(f"unknown {kind} '{name}'{hint}")
    return name


def load(name: str, built_in: Mapping[str, str], kind: str) -> Any:
    address = locate(name, built_in, kind)
    if name not in built_in and "" not in sys.path:
        sys.path.append("")  # A module in the working folder counts, as with `python -m`.
    try:
        return pkgutil.resolve_name(address)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot load the {kind} '{name}': {error}") from error
