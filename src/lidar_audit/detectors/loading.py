"""From a model's name, settings and weights to a detector, and back to a file."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from lidar_audit.detectors import MODELS
from lidar_audit.detectors.base import Detector, Model
from lidar_audit.detectors.checkpoints import fill, read_checkpoint, renamed, write_checkpoint
from lidar_audit.records.recipe import Recipe
from lidar_audit.support import plugins
from lidar_audit.support.errors import InputError
from lidar_audit.support.settings import Settings


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build one detector."""

    name: str
    model: Model
    settings: Settings
    weights: Path | None = None

    @classmethod
    def find(cls, name: str, weights: Path | None = None) -> "Blueprint":
        """The named model, with the settings stored in `weights` if that is a file of ours."""
        model = plugins.load(name, MODELS, "model")
        if not isinstance(model, Model):
            raise InputError(f"'{name}' is not a lidar_audit.detectors.base.Model")
        settings = model.settings
        if weights and (header := read_checkpoint(weights).header):
            if header["model"] != name:
                raise InputError(f"{weights}: holds a {header['model']} model, not {name}")
            settings = settings.parse(header["settings"], str(weights))
        return cls(name, model, settings, weights)

    def updated(self, changes: Mapping[str, Any], where: str) -> "Blueprint":
        return replace(self, settings=self.settings.updated(changes, where))

    def build(self, device: torch.device, seed: int = 0) -> Detector:
        """A detector in eval mode. Without weights, `seed` decides how it starts."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            detector = self.model.build(self.settings)
        if self.weights:
            tensors = renamed(read_checkpoint(self.weights).tensors, self.model.foreign_prefixes)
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


def choose_device(name: str = "auto") -> torch.device:
    """`cpu`, `cuda` or `cuda:N`. `auto` takes CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    offered = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name not in offered:
        raise InputError(f"device '{name}' is not available; choose auto, {', '.join(offered)}")
    return torch.device(name)
