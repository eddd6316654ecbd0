"""Sharing a layer among the CPU's threads, part by part.

PyTorch would share each matrix product, and leave the compiled steps between them to one thread.
NumPy's products are also the quicker ones on AMD's processors.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

_libraries = cache(ThreadpoolController)


def in_parts[T](work: Callable[[slice], T], count: int, most: int) -> Iterator[T]:
    """`work` on equal runs of up to `most` of `count` items, on as many threads as PyTorch has."""
    threads = min(torch.get_num_threads(), 8 * count // most + 1)  # Tiny runs do not pay.
    runs = max(-(-count // (most * threads)), 1) * threads
    parts = (slice(count * k // runs, count * (k + 1) // runs) for k in range(runs))
    # A pool that outlived the call would be in the way of a fork.
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        yield from (pool.map if threads > 1 else map)(work, parts)
