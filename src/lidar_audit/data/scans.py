"""Scan files, and their rows as metres and reflectance."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy from pypcd4.pypcd4 import MetaData, PointCloud

from lidar_audit.data.reading import PER_METRE, Reading
from lidar_audit.records.arrays import Floats
from lidar_audit.support.errors import InputError

SUFFIXES = (".bin", ".npy", ".pcd")
MOST_POINTS = 5_000_000
_MOST_COLUMNS = 16
_FARTHEST_MEDIAN = 200  # metres, which no sensor reaches with half of its points
_INTENSITY_FIELDS = ("intensity", "reflectance", "reflectivity", "i")


def read_rows(path: Path, columns: int) -> NDArray[Any]:
    """`(N, 3+)`, as the file has them. `columns` is for headerless float32 alone."""
    try:
        if path.stat().st_size > MOST_POINTS * 8 * _MOST_COLUMNS:
            raise _too_many(path)
        match path.suffix:
            case ".npy":
                return np.load(path, mmap_mode="r")
            case ".pcd":
                return _read_pcd(path)
        return _read_headerless(path, columns)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError:
        raise
    except (ValueError, EOFError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path}: cut off, or not a {path.suffix} scan ({cause})") from None


def as_points(rows: ArrayLike, where: object, reading: Reading, full: float | None = 1) -> Floats:
    """`(N, 4)` float32. Reflectance is 0 with three columns, and columns past four are dropped.

    `full` is the format's full reflectance. With none, the file's own scale is kept.
    """
    rows = np.asarray(rows)
    if rows.ndim != 2 or rows.shape[1] < 3 or rows.dtype.kind not in "fiu":
        raise InputError(f"{where}: expected rows of x, y, z and intensity, not {rows.shape}")
    if len(rows) > MOST_POINTS:
        raise _too_many(where)
    points = np.zeros((len(rows), 4), np.float32)
    points[:, : rows.shape[1]] = rows[:, :4]
    reflectance = points[:, 3]
    if full and reading.intensity:
        reflectance[:] = (reflectance / reading.intensity).clip(0, 1)
    elif not reading.intensity and ((reflectance < 0) | (reflectance > (full or np.inf))).any():
        low, high = np.nanmin(reflectance), np.nanmax(reflectance)
        raise InputError(
            f"{where}: intensity runs from {low:g} to {high:g}, outside 0 to {full or np.inf:g}; "
            f"give the value of full reflectance, as in --intensity {_likely_full(reflectance)}"
        )
    elif full:
        reflectance /= full
    if reading.unit:
        points[:, :3] /= PER_METRE[reading.unit]
    elif (reach := _median_reach(points)) > _FARTHEST_MEDIAN:
        raise InputError(
            f"{where}: half of the points are over {reach:.0f} m away; give the scans' unit, as in "
            "--unit cm. They must be in the sensor's frame"
        )
    return points


def write_scan(path: Path, points: Floats) -> None:
    path.write_bytes(points.astype("<f4").tobytes())


def _too_many(where: object) -> InputError:
    return InputError(f"{where}: is larger than a scan may be, at {MOST_POINTS:,} points")


def _median_reach(points: Floats) -> float:
    reach = np.abs(points[:: len(points) // 200 + 1, :2]).max(axis=1, initial=0)
    reach = np.sort(reach[np.isfinite(reach) & (reach > 0)])
    return float(reach[len(reach) // 2]) if len(reach) else 0


def _likely_full(values: Floats) -> int:
    most = np.nanquantile(values, 0.99)
    return next((full for full in (1, 255) if most <= full), 65535)


def _read_headerless(path: Path, columns: int) -> Floats:
    size = path.stat().st_size
    if size > 4 * columns * MOST_POINTS:
        raise _too_many(path)
    values = np.fromfile(path, "<f4")
    whole = size % (4 * columns) == 0
    if (likely := _likely_columns(values, columns, whole)) != columns:
        raise InputError(
            f"{path}: its values repeat in rows of {likely}, not {columns}; give --columns {likely}"
        )
    if not whole:
        raise InputError(
            f"{path}: {size} bytes is not a whole number of {columns}-column points; "
            "the scan is cut off, or needs another --columns"
        )
    return values.reshape(-1, columns)


def _likely_columns(values: Floats, given: int, whole: bool) -> int:
    """Each true column has values of its own kind. Read at another width, the kinds are mixed."""
    if len(values) < 300:
        return given
    places = (_fractions() * len(values)).astype(np.int64)
    sample = np.nan_to_num(values[places], posinf=0, neginf=0).astype(np.float64)
    kinds = np.arcsinh([sample, np.abs(sample)])
    kinds -= kinds.mean(axis=1, keepdims=True)

    def explained(columns: int) -> float:
        """The share of the variance that lies between columns."""
        column = places % columns
        sums = np.array([np.bincount(column, kind, columns) for kind in kinds])
        between = sums**2 / np.bincount(column, None, columns).clip(min=1)
        return float(between.sum() / max(np.square(kinds).sum(), 1e-9))

    # Beams that take turns also repeat at multiples of the width, so those need other evidence.
    negative = given > 3 and (sample[places % given == 3] < 0).any()
    if (own := explained(given)) > 0.25 and whole and not negative:
        parts = (n for n in range(3, given) if given % n == 0 and explained(n) > 0.97 * own)
        return next(parts, given)
    widths = [n for n in range(3, _MOST_COLUMNS + 1) if len(values) % n == 0]
    shares = {n: explained(n) for n in widths if negative or n % given}
    best = max(shares.values(), default=0)
    likely = min((n for n in shares if shares[n] > 0.9 * best), default=given)
    return likely if best > own + 0.1 else given


@cache
def _fractions() -> Floats:
    return np.random.default_rng(0).random(1500)


def _read_pcd(path: Path) -> NDArray[Any]:
    try:
        read = PointCloud.from_path
    except ImportError:
        raise InputError(f"{path}: PCD needs a library: pip install pypcd4") from None
    with path.open("rb") as file:
        header = MetaData.parse_header(file.read(4096).decode("latin-1").splitlines()[:12])
    if header.points > MOST_POINTS:
        raise _too_many(path)
    fields = {name.lower(): name for name in header.fields}
    if not fields.keys() >= set("xyz"):
        raise InputError(f"{path}: has no fields x, y and z")
    wanted = [*"xyz", *[name for name in _INTENSITY_FIELDS if name in fields][:1]]
    rows = read(path).numpy([fields[name] for name in wanted])
    if len(rows) != header.points:
        raise ValueError(f"{len(rows)} of {header.points} points")
    return rows
