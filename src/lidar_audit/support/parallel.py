"""One function over many indices, on a few cores."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

_MOST_WORKERS, _WORTH_FORKING, _CHUNK = 4, 100, 16
_inherited: list[Callable[[int], Any]] = []


@contextmanager
def mapped[T](work: Callable[[int], T], count: int) -> Iterator[Iterator[T]]:
    """The results in order. Threads wait for one another's Python, so it forks where it may."""
    workers = min(os.process_cpu_count() or 1, _MOST_WORKERS)
    alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    pool: Executor
    if sys.platform == "linux" and alone and workers > 1 and count >= _WORTH_FORKING:
        work(0)  # The workers inherit what this compiles.
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherit, (work,))
        results = pool.map(_call, range(count), chunksize=_CHUNK)
    else:
        pool = ThreadPoolExecutor(workers)
        results = pool.map(work, range(count))
    try:
        yield results
    finally:
        pool.shutdown(cancel_futures=True)


def _inherit(work: Callable[[int], Any]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends them.
    _inherited.append(work)


def _call(index: int) -> Any:
    return _inherited[-1](index)
