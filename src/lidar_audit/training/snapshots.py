"""The state of a training run, kept so that it can go on after an interruption."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.optim import Optimizer

from lidar_audit.detectors.base import Detector
from lidar_audit.detectors.weights.files import read_checkpoint, write_checkpoint
from lidar_audit.records.exposure import Exposure


@dataclass
class State:
    detector: Detector
    optimisers: Sequence[Optimizer]
    scaler: torch.amp.GradScaler
    exposure: Exposure
    done: int = 0  # steps

    def save(self, path: Path) -> None:
        tensors = {f"model/{key}": tensor for key, tensor in self.detector.state_dict().items()}
        for name, parameter in self.detector.named_parameters():
            for optimiser in self.optimisers:
                for key, tensor in optimiser.state.get(parameter, {}).items():
                    tensors[f"{name}/{key}"] = tensor
        header = {"exposure": self.exposure.model_dump(), "scaler": self.scaler.state_dict()}
        write_checkpoint(path, tensors, {"done": self.done, **header})

    def restore(self, path: Path) -> None:
        tensors, header, _ = read_checkpoint(path)
        tables: dict[str, dict[str, torch.Tensor]] = {}
        for full_key, tensor in tensors.items():
            owner, key = full_key.split("/")
            tables.setdefault(owner, {})[key] = tensor
        self.detector.load_state_dict(tables["model"])
        names = {parameter: name for name, parameter in self.detector.named_parameters()}
        for optimiser in self.optimisers:
            for parameter in (p for group in optimiser.param_groups for p in group["params"]):
                for key, tensor in tables.get(names[parameter], {}).items():
                    optimiser.state[parameter][key] = tensor.to(parameter.device, copy=True)
        self.scaler.load_state_dict(header["scaler"])
        self.done, self.exposure = header["done"], Exposure(**header["exposure"])
