"""Scan files: headerless rows of little-endian float32."""

from pathlib import Path

import numpy as np

from lidar_audit.records.arrays import Floats
from lidar_audit.support.errors import InputError


def read_scan(path: Path, columns: int = 4, full_scale: float | None = 1) -> Floats:
    """All `(N, 4)` rows. Reflectance is 0 with three columns, and columns past four are dropped.

    Without `full_scale`, it keeps the file's own.
    """
    try:
        raw = np.fromfile(path, np.uint8)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(raw) % (4 * columns):
        raise InputError(
            f"{path}: {len(raw)} bytes is not a whole number of {columns}-column points; "
            "the scan is cut off, or needs another --columns"
        )
    rows = raw.view("<f4").reshape(-1, columns)
    points = np.pad(rows, ((0, 0), (0, 1))) if columns == 3 else np.ascontiguousarray(rows[:, :4])
    reflectance = points[:, 3]
    highest = full_scale or np.inf
    if ((reflectance < 0) | (reflectance > highest)).any():
        raise InputError(
            f"{path}: reflectance runs from {np.nanmin(reflectance):g} to "
            f"{np.nanmax(reflectance):g}, outside 0 to {highest:g}; rescale it, or give the "
            "right --columns"
        )
    reflectance /= full_scale or 1
    return points


def write_scan(path: Path, points: Floats) -> None:
    path.write_bytes(points.astype("<f4").tobytes())
