"""Scan files, and their rows as metres and reflectance."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import ArrayLike, NDArray
lazy from pypcd4.pypcd4 import MetaData, PointCloud

from lidar_audit.data.reading import PER_METRE, Reading
from lidar_audit.records.arrays import Floats
from lidar_audit.support.errors import InputError

SUFFIXES = (".bin", ".npy", ".pcd")
MOST_POINTS = 5_000_000
_MOST_COLUMNS = 16
_FARTHEST_MEDIAN = 200  # metres, which no sensor reaches with half of its points
_INTENSITY_FIELDS = ("intensity", "reflect", "^i$", "remission")


def read_rows(path: Path, columns: int) -> NDArray[Any]:
    """`(N, 3+)`, as the file has them. `columns` is for headerless float32 alone."""
    try:
        if path.stat().st_size > MOST_POINTS * 8 * _MOST_COLUMNS:
            raise _too_many(path)
        match path.suffix.lower():
            case ".npy":
                rows = np.load(path, mmap_mode="r")
                names = _wanted_fields(rows.dtype.names, path) if rows.dtype.names else None
                return structured_to_unstructured(rows[names]) if names else rows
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
    if (
        rows.ndim != 2
        or not 3 <= rows.shape[1] <= 2 * _MOST_COLUMNS
        or rows.dtype.kind not in "fiu"
    ):
        raise InputError(f"{where}: expected rows of x, y, z and intensity, not {rows.shape}")
    if len(rows) > MOST_POINTS:
        raise _too_many(where)
    points = np.zeros((len(rows), 4), np.float32)
    points[:, : rows.shape[1]] = rows[:, :4]
    reflectance = points[:, 3]
    if full and reading.intensity:
        if reading.intensity >= 100 and (reflectance % 1 > 0).any() and not (reflectance > 1).any():
            raise InputError(f"{where}: its intensity is in 0 to 1 already; leave out --intensity")
        reflectance[:] = (reflectance / reading.intensity).clip(0, 1)
    elif not reading.intensity and ((reflectance < 0) | (reflectance > (full or np.inf))).any():
        low, high = np.nanmin(reflectance), np.nanmax(reflectance)
        raise InputError(
            f"{where}: intensity runs from {low:g} to {high:g}; give the value of full "
            f"reflectance, as in --intensity {likely_full(reflectance)}, and any beyond is clipped"
        )
    elif full:
        reflectance /= full
    if reading.unit:
        points[:, :3] /= PER_METRE[reading.unit]
    elif (reach := _median_reach(points)) > _FARTHEST_MEDIAN:
        raise InputError(
            f"{where}: half of the points are over {reach:.0f} m away; give the scans' unit, as in "
            f"--unit {'cm' if reach < 4000 else 'mm'}. They must be in the sensor's frame"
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


def likely_full(values: Floats) -> int:
    most = np.nanquantile(values, 0.99)
    return next((full for full in (1, 255) if most <= full), 65535)


def _read_headerless(path: Path, columns: int) -> Floats:
    size = path.stat().st_size
    if size > 4 * columns * MOST_POINTS:
        raise _too_many(path)
    values = np.fromfile(path, "<f4")
    if size % 8 == 0 and _are_halves(values):
        values = values.view("<f8")
    whole = size % (values.itemsize * columns) == 0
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


def _are_halves(values: Floats) -> bool:
    """Of float64 numbers, as NumPy writes by default. Their low halves are no measurements."""
    with np.errstate(invalid="ignore"):
        low, high = np.abs(values.reshape(-1, 2)[:: 2 * (len(values) // 1000) + 1].T)
        measured = (low > 1e-3) & (low < 1e4) & (low != 2)
        near_two = (high > 1) & (high < 8)  # where the high half of 0.01 to 100,000 falls
    return len(low) >= 50 and bool(
        measured.mean() < 0.25 and near_two.mean() > 0.4 and not (high > 8).any()
    )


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


def _wanted_fields(names: Sequence[str], path: Path) -> list[str]:
    """x, y and z, and the intensity if there is one."""
    fields = {name.lower(): name for name in names}
    if not fields.keys() >= set("xyz"):
        raise InputError(f"{path}: has no fields x, y and z")
    intensities = [name for kind in _INTENSITY_FIELDS for name in fields if re.search(kind, name)]
    return [fields[name] for name in (*"xyz", *intensities[:1])]


def _read_pcd(path: Path) -> NDArray[Any]:
    try:
        read = PointCloud.from_path
    except ImportError:
        raise InputError(f"{path}: PCD needs a library: pip install pypcd4") from None
    with path.open("rb") as file:
        header = MetaData.parse_header(file.read(4096).decode("latin-1").splitlines()[:12])
    if header.points > MOST_POINTS:
        raise _too_many(path)
    rows = read(path).numpy(_wanted_fields(header.fields, path))
    if len(rows) != header.points:
        raise ValueError(f"{len(rows)} of {header.points} points")
    return rows
