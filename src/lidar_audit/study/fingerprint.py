"""The key of a stage: a hash of its arguments' content and of the source that it runs."""

import ast
import hashlib
import importlib.util
import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import torch

from lidar_audit.attacks import ATTACKS
from lidar_audit.attacks.base import Attack
from lidar_audit.data.survey import Content
from lidar_audit.defences import DEFENCES
from lidar_audit.defences.base import Chosen
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.support import plugins
from lidar_audit.support.files import file_digest
from lidar_audit.support.settings import Settings


class Fingerprints:
    """Reads each file once."""

    def __init__(self) -> None:
        self._digests: dict[str | Path, str] = {}

    def stage_key(self, stage: Callable[..., Any], arguments: Mapping[str, Any]) -> str:
        described = {name: self.describe(value) for name, value in arguments.items()}
        text = json.dumps(
            [stage.__name__, self._digest(stage.__module__), described], sort_keys=True
        )
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    def describe(self, value: Any) -> Any:
        match value:
            case None | int() | float() | str():
                return value
            case tuple():
                return list(map(self.describe, value))
            case torch.device():
                return value.type
            case Content():
                return value.digest
            case Blueprint():
                weights = self._digest(value.weights) if value.weights else None
                source = self._plugin(value.name, MODELS, "model")
                return [value.name, source, self.describe(value.settings), weights]
            case Attack():
                return [value.deployed_settings(), self._digest(type(value).__module__)]
            case Manifest():
                return [
                    value.model_dump(mode="json"),
                    self._plugin(value.attack, ATTACKS, "attack"),
                ]
            case Chosen():
                return [
                    value.model_dump(mode="json"),
                    self._plugin(value.name, DEFENCES, "defence"),
                ]
            case Settings():
                return value.model_dump(mode="json")
        raise TypeError(f"a stage cannot be keyed by a {type(value).__name__}")

    def _plugin(self, name: str, built_in: Mapping[str, str], kind: str) -> str:
        return self._digest(plugins.locate(name, built_in, kind).partition(":")[0])

    def _digest(self, source: str | Path) -> str:
        """Of a file, or of a module with its imports."""
        if source not in self._digests:
            self._digests[source] = (
                file_digest(source) if isinstance(source, Path) else source_digest(source)
            )
        return self._digests[source]


def content_key(*values: Any) -> str:
    """A hash of data and manifests that outlasts an upgrade, but not an edit to a user's attack."""

    def described(value: Any) -> Any:
        built_in = isinstance(value, Manifest) and value.attack in ATTACKS
        return value.model_dump(mode="json") if built_in else Fingerprints().describe(value)

    text = json.dumps(list(map(described, values)), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def source_digest(module: str) -> str:
    """A hash of a module and of what it imports: ours, its package's, and the modules beside it."""
    top = module.partition(".")[0]
    home = _home(top)
    installed = home is None or home.name in ("site-packages", "dist-packages")

    def followed(name: str) -> bool:
        other = name.partition(".")[0]
        return other in (top, "lidar_audit") or (not installed and _home(other) == home)

    sources: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in sources and (path := _source_file(name)):
            sources[name] = source = path.read_bytes()
            package = name if path.name == "__init__.py" else name.rpartition(".")[0]
            waiting += filter(followed, _imports(source, package))
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def _home(top: str) -> Path | None:
    """The folder on the import path that holds a top-level module or package."""
    path = _source_file(top)
    return path.resolve().parents[path.name == "__init__.py"] if path else None


def _source_file(module: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError, ValueError:  # a name within a module, not a module
        return None
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


@cache
def _imports(source: bytes, package: str) -> list[str]:
    def names(node: ast.AST) -> Iterator[str]:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))

    return [name for node in ast.walk(ast.parse(source)) for name in names(node)]
