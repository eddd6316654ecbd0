"""The road plane `z = a x + b y + c`."""

import numpy as np

from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame

_KITTI_ROAD = (0.0, 0.0, -1.73)


def ground_of(frame: Frame) -> Floats:
    """`(a, b, c)` as the data set gives it, or else fitted to the frame's points."""
    return fit_ground(frame.points) if frame.ground is None else frame.ground


def fit_ground(points: Floats) -> Floats:
    """Fit `(a, b, c)` to `(N, 3+)` points: start level with the low ones, then narrow in."""
    xyz = points[:: len(points) // 2000 + 1, :3].astype(np.float64)
    if len(xyz) < 10:
        return np.array(_KITTI_ROAD)
    design, z = np.column_stack([xyz[:, :2], np.ones(len(xyz))]), xyz[:, 2]
    plane = np.array([0, 0, np.quantile(z, 0.2)])
    # A weak pull towards level keeps the fit defined where little road is in sight.
    level = np.diag([50, 50, 1e-9])
    for band in (0.3, 0.2, 0.15, 0.1, 0.1):
        near = np.abs(design @ plane - z) < band
        rows = design[near]
        plane += np.linalg.solve(rows.T @ rows + level, rows.T @ (z[near] - rows @ plane))
    return plane


def ground_height(plane: Floats, xy: Floats) -> Floats:
    return xy @ plane[:2] + plane[2]
