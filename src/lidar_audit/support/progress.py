"""Progress on stderr. It shows when the `lidar_audit` logger is set to INFO, as the CLI does."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

lazy from rich import console, markup, progress

log = logging.getLogger("lidar_audit")

_SECONDS_BETWEEN_LINES = 30
_must_stop: ContextVar[Callable[[], bool]] = ContextVar("must_stop", default=lambda: False)


class StoppedError(Exception):
    pass


@contextmanager
def stopping_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Tracked loops end once this holds, as Ctrl-C does not reach a worker's thread."""
    token = _must_stop.set(condition)
    try:
        yield
    finally:
        _must_stop.reset(token)


def check_stopping() -> None:
    if _must_stop.get()():
        raise StoppedError


def _until_stopped[T](items: Iterable[T]) -> Iterator[T]:
    for item in items:
        check_stopping()
        yield item


def track[T](items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Yield `items`, with a bar on a terminal and an occasional line elsewhere."""
    items = _until_stopped(items)
    if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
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
