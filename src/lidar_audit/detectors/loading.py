"""From a model's name, settings and weights to a detector, and back to a file."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from pydantic import ConfigDict

from lidar_audit.detectors import MODELS
from lidar_audit.detectors.base import Detector, Model, seeded
from lidar_audit.detectors.weights.files import fill, read_checkpoint, write_checkpoint
from lidar_audit.detectors.weights.importing import imported_settings, renamed, reshaped
from lidar_audit.detectors.weights.sources import fetch
from lidar_audit.records.recipe import Recipe
from lidar_audit.support import plugins
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike
from lidar_audit.support.settings import Settings


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build one detector."""

    name: str
    model: Model
    settings: Settings
    weights: Path | None = None

    @classmethod
    def find(cls, name: str, weights: PathLike | None = None) -> Blueprint:
        """The named model, with the settings that its weights were trained under."""
        model = _as_model(plugins.load(name, MODELS, "model"), name)
        if not weights:
            return cls(name, model, model.settings)
        path = fetch(weights).absolute()
        checkpoint, where = read_checkpoint(path), os.fspath(weights)
        if not checkpoint.header:
            return cls(
                name,
                model,
                imported_settings(checkpoint, model.dialects, model.settings, where),
                path,
            )
        if checkpoint.header["model"] != name:
            raise InputError(f"{where}: holds a {checkpoint.header['model']} model, not {name}")
        return cls(name, model, model.settings.parse(checkpoint.header["settings"], where), path)

    def updated(self, changes: Mapping[str, Any], where: str) -> Blueprint:
        return replace(self, settings=self.settings.updated(changes, where))

    def build(self, device: torch.device, seed: int = 0) -> Detector:
        """A detector in eval mode. Without weights, `seed` decides how it starts."""
        with seeded(torch.device("cpu"), seed):
            detector = self.model.build(self.settings)
        if not isinstance(detector, Detector):
            raise InputError(f"'{self.name}' did not return a lidar_audit.detectors.base.Detector")
        if self.weights:
            tensors, dialect = renamed(read_checkpoint(self.weights), self.model.dialects)
            tensors = reshaped(tensors, detector.state_dict()) if dialect else tensors
            fill(detector, tensors, f"{self.weights}: does not fit {self.name}")
        return detector.to(device).eval()

    def save(
        self, detector: Detector, path: Path, recipe: Recipe, seed: int, attack: str | None = None
    ) -> None:
        """Write a model file that records how it was trained, and any attack that poisoned it."""
        header = {
            "model": self.name,
            "settings": self.settings.model_dump(mode="json"),
            "training": {"recipe": recipe.model_dump(mode="json"), "seed": seed, "attack": attack},
        }
        write_checkpoint(path, detector.state_dict(), header)


class _Keywords(Settings):
    model_config = ConfigDict(extra="allow")


def _as_model(found: Any, name: str) -> Model:
    """A user's plain factory takes its settings as keywords, and gets the stock recipes."""
    if isinstance(found, Model):
        return found
    if not callable(found):
        raise InputError(f"'{name}' is neither a function that returns a detector nor a Model")

    def build(settings: _Keywords) -> Detector:
        try:
            inspect.signature(found).bind(**settings.model_dump())
        except TypeError as error:
            raise InputError(f"{name}: settings: {error}") from None
        return found(**settings.model_dump())

    return Model(name, build, _Keywords(), Recipe(), Recipe(passes=40, learning_rate=5e-4))


def choose_device(name: str = "auto") -> torch.device:
    """`cpu`, `cuda` or `cuda:N`. `auto` takes CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    offered = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in offered:
        raise InputError(f"device '{name}' is not available; choose auto, {', '.join(offered)}")
    return torch.device(name)
