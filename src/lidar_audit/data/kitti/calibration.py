"""Calibration and road-plane files."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Camera
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text

KITTI_IMAGE_SIZE = (1242, 375)

# Every entry in KITTI's own order, which other toolkits rely on, with its number of values.
_ENTRIES = {
    **{f"P{camera}": 12 for camera in range(4)},
    "R0_rect": 9,
    "Tr_velo_to_cam": 12,
    "Tr_imu_to_velo": 12,
}
_NEEDED = ("P2", "R0_rect", "Tr_velo_to_cam")
_SPELLING = {
    **{key.lower(): key for key in _ENTRIES},
    **{"r_rect": "R0_rect", "tr_velo_cam": "Tr_velo_to_cam"},  # KITTI's tracking set
    "tr_velo_to_cam_0": "Tr_velo_to_cam",  # Waymo's converters label in the first camera's frame.
}

Calibration = Mapping[str, Floats]
"""Three-row matrices under KITTI's keys."""


def read_calibration(path: Path) -> Calibration:
    text = read_text(path)
    try:
        return {key: matrix.copy() for key, matrix in _parsed(text).items()}
    except InputError as error:
        raise InputError(f"{path}{error}") from None


@lru_cache(maxsize=64)  # A data set has few different ones.
def _parsed(text: str) -> Calibration:
    """A message goes on from the file's name."""
    matrices: dict[str, Floats] = {}
    for number, line in enumerate(text.splitlines(), 1):
        word, *fields = line.replace(":", " ").split() or [""]
        if key := _SPELLING.get(word.lower()):
            values = _numbers(fields, _ENTRIES[key], f", line {number}: {key}").reshape(3, -1)
            if key in _NEEDED and key in matrices and not np.array_equal(matrices[key], values):
                raise InputError(f", line {number}: {key} is given twice, with other values")
            matrices[key] = values
    for key in _NEEDED:
        if key not in matrices:
            raise InputError(f": has no {key} line")
        if abs(np.linalg.det(matrices[key][:, :3])) < 1e-9:
            raise InputError(f": {key} cannot be inverted")
    return matrices


def format_calibration(calibration: Calibration) -> str:
    """All seven lines. Those that were not given, which no LiDAR detector uses, get stand-ins."""
    stand_ins = {f"P{camera}": calibration["P2"] for camera in range(4)}
    matrices = {**stand_ins, "Tr_imu_to_velo": np.eye(3, 4), **calibration}
    return "".join(
        f"{key}: {' '.join(f'{value:.12e}' for value in matrices[key].flat)}\n" for key in _ENTRIES
    )


def likely_image_size(calibration: Calibration) -> tuple[int, int]:
    """KITTI's, for a camera like its own. Any other is taken to look at its image's middle."""
    width, height = (2 * calibration["P2"][:2, 2]).round().astype(int).tolist()
    like_kitti = np.allclose([width, height], KITTI_IMAGE_SIZE, rtol=0.1)
    return KITTI_IMAGE_SIZE if like_kitti else (width, height)


def camera_from(
    calibration: Calibration, size: tuple[int, int] = KITTI_IMAGE_SIZE, image: Path | None = None
) -> Camera:
    from_lidar = np.eye(4)
    from_lidar[:3] = calibration["R0_rect"] @ calibration["Tr_velo_to_cam"]
    return Camera(from_lidar, calibration["P2"], size, image)


def read_plane(path: Path, camera: Camera) -> Floats:
    """The road as `(a, b, c)` in `z = a x + b y + c`. The file has it in the camera frame."""
    in_camera = _numbers(read_text(path).split()[-4:], 4, f"{path}: the plane")
    a, b, c, d = in_camera @ camera.from_lidar
    if abs(c) <= np.hypot(a, b):
        raise InputError(f"{path}: the plane is too steep for a road")
    return -np.array([a, b, d]) / c


def format_plane(ground: Floats, camera: Camera) -> str:
    a, b, c = ground
    plane = np.array([-a, -b, 1, -c]) @ np.linalg.inv(camera.from_lidar)
    values = " ".join(f"{value:.9e}" for value in plane / np.linalg.norm(plane[:3]))
    return f"# Plane\nWidth 4\nHeight 1\n{values}\n"


def _numbers(fields: list[str], count: int, where: str) -> Floats:
    try:
        values = np.array(fields, np.float64)
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if len(values) != count or not np.isfinite(values).all():
        raise InputError(f"{where} needs {count} finite numbers, but has {' '.join(fields)!r}")
    return values
