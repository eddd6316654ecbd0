"""The state of a training run, kept so that it can go on after an interruption."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from lidar_audit.detectors.base import Detector
from lidar_audit.detectors.weights.files import read_checkpoint, write_checkpoint
from lidar_audit.records.exposure import Exposure
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import log


def write_snapshot(path: Path, tensors: Mapping[str, Tensor], header: dict[str, Any]) -> None:
    write_checkpoint(path, tensors, header | {"digest": _digest(tensors, header)})


def read_snapshot(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    """None if it is absent or damaged, so that the work starts afresh."""
    if not path.exists():
        return None
    with suppress(InputError):
        tensors, header, _ = read_checkpoint(path)
        header = {key: value for key, value in header.items() if key != "format"}
        if header.pop("digest", None) == _digest(tensors, header):
            return tensors, header
    log.warning("%s is damaged; starting afresh", path)
    return None


def _digest(tensors: Mapping[str, Tensor], header: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for key in sorted(tensors):
        digest.update(key.encode() + tensors[key].numpy(force=True).tobytes())
    return digest.hexdigest()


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
        write_snapshot(path, tensors, {"done": self.done, **header})

    def restore(self, path: Path) -> None:
        """If there is a sound one."""
        if not (found := read_snapshot(path)):
            return
        tensors, header = found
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
