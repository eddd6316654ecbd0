"""Point fusion: each LiDAR point takes the image's features at the pixel that it falls on."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from lidar_audit.detectors.layers.rows import RowNorm
from lidar_audit.records.arrays import Floats
from lidar_audit.records.camera import Patch, open_image
from lidar_audit.records.sample import Picture

_MEAN_BGR = torch.tensor([102.9801, 115.9465, 122.7717])
_PAD_TO = 32


class Views(NamedTuple):
    """The distinct images of a batch, and the points that fall on each."""

    images: Tensor  # (B, 3, H, W): blue, green and red in 0..255, less their means
    places: list[Tensor]  # per image, (K, 2): x and y in -1..1 of the padded image


def make_views(
    pictures: Sequence[Picture],
    clouds: Sequence[Floats],
    fit: tuple[int, int],
    device: torch.device,
) -> Views:
    """`clouds` are `(K, 3+)`. The windows of one frame follow one another and share a picture."""
    images = []
    pixels: list[list[Floats]] = []
    for index, (picture, points) in enumerate(zip(pictures, clouds, strict=True)):
        if not index or picture is not pictures[index - 1]:
            scale = min(np.divide(fit, picture.size)) * picture.zoom
            width, height = (int(side * scale + 0.5) for side in picture.size)
            image = torch.tensor(_read(picture, width, height)).flip(2) - _MEAN_BGR
            images.append(image.flip(1) if picture.mirrored else image)
            pixels.append([])
        projected = np.einsum("nk,jk->nj", points[:, :3], picture.projection[:, :3])
        projected += picture.projection[:, 3]
        xy = (
            projected[:, :2]
            / projected[:, 2:].clip(min=1e-3)
            * np.divide((width, height), picture.size)
        )
        if picture.mirrored:
            xy[:, 0] = width - xy[:, 0]
        pixels[-1].append(xy)

    height, width = (math.ceil(max(i.shape[k] for i in images) / _PAD_TO) * _PAD_TO for k in (0, 1))
    padded = torch.zeros(len(images), height, width, 3)
    for slot, image in zip(padded, images, strict=True):
        slot[: image.shape[0], : image.shape[1]] = image
    places = (np.concatenate(parts) / (width, height) * 2 - 1 for parts in pixels)
    return Views(
        padded.to(device).permute(0, 3, 1, 2),
        [torch.tensor(each, dtype=torch.float32, device=device) for each in places],
    )


def _read(picture: Picture, width: int, height: int) -> NDArray[np.uint8]:
    """Small images are kept, since decoding would cost more than the network that sees them."""
    decode = _decode_once if width * height <= 1 << 16 else _decode
    return decode(picture.path, picture.path.stat().st_mtime_ns, picture.patches, width, height)


def _decode(
    path: Path, version: int, patches: tuple[Patch, ...], width: int, height: int
) -> NDArray[np.uint8]:
    return np.asarray(open_image(path, patches).resize((width, height), Image.Resampling.BILINEAR))


_decode_once = lru_cache(maxsize=4096)(_decode)


class PointFusion(nn.Module):
    def __init__(
        self, levels: int, image_channels: int, point_channels: int, channels: int, momentum: float
    ) -> None:
        super().__init__()
        self.laterals = nn.ModuleList(
            nn.Conv2d(image_channels, channels, 3, padding=1) for _ in range(levels)
        )
        self.from_image, self.from_points = (
            nn.Sequential(nn.Linear(inputs, channels), RowNorm(channels, 1e-3, momentum))
            for inputs in (levels * channels, point_channels)
        )

    def forward(self, levels: Sequence[Tensor], places: Sequence[Tensor], rows: Tensor) -> Tensor:
        """`(K, channels)` from the pyramid, each image's places and the points' `(K, C)` rows."""
        sampled = []
        for lateral, level in zip(self.laterals, levels, strict=True):
            parts = (
                functional.grid_sample(maps[None], at[None, None], align_corners=False)[0, :, 0]
                for maps, at in zip(lateral(level), places, strict=True)
            )
            sampled.append(torch.cat(list(parts), dim=1))
        return (self.from_image(torch.cat(sampled).T) + self.from_points(rows)).relu()
