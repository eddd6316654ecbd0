"""Progress on stderr. It shows when the `lidar_audit` logger is set to INFO, as the CLI does."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

log = logging.getLogger("lidar_audit")

T = TypeVar("T")
_SECONDS_BETWEEN_LINES = 30


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items`, with a bar on a terminal and an occasional line elsewhere."""
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
        from rich import console, markup, progress

        stderr = console.Console(stderr=True)
        yield from progress.track(
            items, markup.escape(label), total, console=stderr, transient=True
        )
        return
    reported = time.monotonic()
    for done, item in enumerate(items):
        if time.monotonic() - reported > _SECONDS_BETWEEN_LINES:
            log.info("  %s: %d of %d", label, done, total)
            reported = time.monotonic()
        yield item
