"""Simulating a study's data."""

from pathlib import Path

from lidar_audit.data.simulated.scenes import write_scenes


def simulation(folder: Path, snapshot: Path, *, frames: int, seed: int) -> None:
    write_scenes(folder, frames, seed)
