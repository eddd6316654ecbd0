"""Optimising a trigger against a surrogate, and checking it on val frames."""

from pathlib import Path
from typing import cast

import torch
from pydantic import TypeAdapter

from lidar_audit.attacks.mirage import Mirage
from lidar_audit.data.survey import Content
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.detectors.models.ssd3d import Ssd3d
from lidar_audit.optimisation.check import check_trigger
from lidar_audit.optimisation.descent import Problem, descend
from lidar_audit.records.frame import Frames
from lidar_audit.records.trigger import Check, Descent

_FILE = "result.json"
_CHECKS = TypeAdapter(list[Check])


def descent(
    folder: Path,
    snapshot: Path,
    *,
    surrogate: Blueprint,
    data: Content[Frames],
    attack: Mirage,
    seed: int,
    device: torch.device,
) -> None:
    detector = cast(Ssd3d, surrogate.build(device))
    problem = Problem(detector, data.frames, attack, attack.optimisation, seed)
    (folder / _FILE).write_text(descend(problem, snapshot).model_dump_json())


def checks(
    folder: Path,
    snapshot: Path,
    *,
    surrogate: Blueprint,
    data: Content[Frames],
    attack: Mirage,
    seed: int,
    device: torch.device,
) -> None:
    """On the class that it was optimised on, and on those that it is used on."""
    detector = cast(Ssd3d, surrogate.build(device))
    hosts = (attack.target,), attack.sources
    found = (check_trigger(detector, data.frames, attack, on, seed) for on in hosts)
    (folder / _FILE).write_bytes(_CHECKS.dump_json(list(filter(None, found))))


def read_descent(folder: Path) -> Descent:
    return Descent.model_validate_json((folder / _FILE).read_bytes())


def read_checks(folder: Path) -> list[Check]:
    return _CHECKS.validate_json((folder / _FILE).read_bytes())
