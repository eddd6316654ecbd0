"""Measure whether a LiDAR 3D detector can be backdoored through its training data."""

import importlib
from typing import TYPE_CHECKING, Any

from lidar_audit.support.errors import InputError, TrainingDivergedError

if TYPE_CHECKING:
    from lidar_audit.api.data import evaluate, inspect, open_dataset, poison, simulate
    from lidar_audit.api.materials import materials
    from lidar_audit.api.models import detect, load_detector, train
    from lidar_audit.api.probing import probe
    from lidar_audit.api.scanning import scan
    from lidar_audit.api.studies import demo, forecast, inspect_store, run, write_report
    from lidar_audit.api.triggers import optimise

__all__ = [
    "InputError",
    "TrainingDivergedError",
    "demo",
    "detect",
    "evaluate",
    "forecast",
    "inspect",
    "inspect_store",
    "load_detector",
    "materials",
    "open_dataset",
    "optimise",
    "poison",
    "probe",
    "run",
    "scan",
    "simulate",
    "train",
    "write_report",
]


def __getattr__(name: str) -> Any:
    """Import on first use, lightest module first: PyTorch alone takes seconds to load."""
    if name in __all__:
        for part in ("materials", "data", "scanning", "models", "probing", "triggers", "studies"):
            function = getattr(importlib.import_module(f"{__name__}.api.{part}"), name, None)
            if function:
                return function
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
