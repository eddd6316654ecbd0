"""`geometry.sampling` for a batch on a GPU, in Triton."""

import torch
import triton
import triton.language as tl
from torch import Tensor

MOST_POINTS = 1 << 16  # One block of threads holds every point's distance.
_BLOCK = 1024


def farthest_points(rows: Tensor, count: int) -> Tensor:
    """`(B, count)` from `(B, N, D)` float32 rows."""
    scans, points, width = rows.shape
    # With features, reading one distance is much less than reading a row.
    table = rows.mT if width == 3 else torch.cdist(rows.double(), rows.double()).square().float()
    chosen, block = rows.new_zeros(scans, count, dtype=torch.int64), triton.next_power_of_2(points)
    options = {"num_warps": min(max(block // 256, 1), 32), "enable_fp_fusion": False}
    _farthest[(scans,)](table.contiguous(), chosen, points, count, width > 3, block, **options)
    return chosen


def neighbours(xyz: Tensor, centres: Tensor, inner: float, outer: float, count: int) -> Tensor:
    """`(B, M, count)` for one shell, whose radii are given squared."""
    found = xyz.new_empty(*centres.shape[:2], count, dtype=torch.int64)
    tensors = xyz.mT.contiguous(), centres.contiguous(), found
    sizes = xyz.shape[1], inner, outer, count, triton.next_power_of_2(count), _BLOCK
    _neighbours[(centres.shape[1], len(centres))](*tensors, *sizes, enable_fp_fusion=False)
    return found


@triton.jit
def _squares(
    columns: tl.tensor, points: tl.tensor, places: tl.tensor, centre: tl.tensor, step: tl.tensor
) -> tl.tensor:
    x = tl.load(columns + places, places < points) - tl.load(centre)
    y = tl.load(columns + points + places, places < points) - tl.load(centre + step)
    z = tl.load(columns + 2 * points + places, places < points) - tl.load(centre + 2 * step)
    return x * x + y * y + z * z


@triton.jit(do_not_specialize=["points", "count"])
def _farthest(
    table: tl.tensor,
    chosen: tl.tensor,
    points: tl.tensor,
    count: tl.tensor,
    paired: tl.constexpr,
    block: tl.constexpr,
) -> None:
    scan, places = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    nearest = tl.where(places < points, float("inf"), -1.0)
    last = 0
    for k in range(1, count):
        if paired:
            squares = tl.load(table + (scan * points + last) * points + places, places < points)
        else:
            columns = table + scan * 3 * points
            squares = _squares(columns, points, places, columns + last, points)
        nearest = tl.where(places < points, tl.minimum(nearest, squares), -1.0)
        last = tl.argmax(nearest, 0)
        tl.store(chosen + scan * count + k, last)


@triton.jit(do_not_specialize=["points", "count"])
def _neighbours(
    xyz: tl.tensor,
    centres: tl.tensor,
    found: tl.tensor,
    points: tl.tensor,
    inner: tl.tensor,
    outer: tl.tensor,
    count: tl.tensor,
    slots: tl.constexpr,
    block: tl.constexpr,
) -> None:
    scan = tl.program_id(1).to(tl.int64)
    centre = scan * tl.num_programs(0) + tl.program_id(0)
    hits, first = 0, points
    for start in range(0, points, block):
        places = start + tl.arange(0, block)
        squares = _squares(xyz + scan * 3 * points, points, places, centres + 3 * centre, 1)
        hit = (places < points) & (squares < outer) & ((squares >= inner) | (squares == 0))
        slot = hits + tl.cumsum(hit.to(tl.int32), 0) - 1
        tl.store(found + centre * count + slot, places, hit & (slot < count))
        hits += tl.sum(hit.to(tl.int32), 0)
        first = tl.minimum(first, tl.min(tl.where(hit, places, points), 0))
    spare = tl.arange(0, slots)
    tl.store(found + centre * count + spare, first % points, (spare >= hits) & (spare < count))
