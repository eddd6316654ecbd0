"""Measure whether a LiDAR 3D detector can be backdoored through its training data."""

from lidar_audit.support.errors import InputError, TrainingDivergedError

# PyTorch alone takes seconds to load, and many commands do not need it.
lazy from lidar_audit.api.data import evaluate, inspect, open_dataset, poison, simulate
lazy from lidar_audit.api.materials import materials
lazy from lidar_audit.api.models import detect, load_detector, train
lazy from lidar_audit.api.probing import probe
lazy from lidar_audit.api.scanning import scan
lazy from lidar_audit.api.studies import demo, forecast, inspect_store, run, write_report
lazy from lidar_audit.api.triggers import optimise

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
