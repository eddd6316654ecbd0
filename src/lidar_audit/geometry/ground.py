"""The road: as one plane `z = a x + b y + c`, or as the lowest points nearby."""

import numpy as np
from numba import njit

from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frame

KITTI_SENSOR_HEIGHT = 1.73  # metres above the road


def ground_of(frame: Frame) -> Floats:
    """`(a, b, c)` as the data set gives it, or else fitted to the frame's points."""
    return fit_ground(frame.points) if frame.ground is None else frame.ground


def fit_ground(points: Floats) -> Floats:
    """Fit `(a, b, c)` to `(N, 3+)` points: start level with the low ones, then narrow in."""
    xyz = points[:: len(points) // 2000 + 1, :3].astype(np.float64)
    if len(xyz) < 10:
        return np.array([0, 0, -KITTI_SENSOR_HEIGHT])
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


@njit(cache=True, nogil=True)
def clearances(points: Floats) -> Floats:
    """Metres from each of `(N, 3+)` finite points down to the lowest within some 1.5 m of it."""
    half = 128  # cells of 1 m; farther points share the outermost
    lowest = np.full((2 * half + 3, 2 * half + 3), np.inf, np.float32)
    cells = np.empty((len(points), 2), np.int64)
    for i in range(len(points)):
        x = cells[i, 0] = int(min(max(points[i, 0], -half), half) + half + 1)
        y = cells[i, 1] = int(min(max(points[i, 1], -half), half) + half + 1)
        lowest[x, y] = min(lowest[x, y], points[i, 2])
    result = np.zeros(len(points), np.float32)
    for i in range(len(points)):
        for x in range(cells[i, 0] - 1, cells[i, 0] + 2):
            for y in range(cells[i, 1] - 1, cells[i, 1] + 2):
                result[i] = max(result[i], points[i, 2] - lowest[x, y])
    return result
