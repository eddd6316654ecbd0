"""What commands print: results on stdout, progress and errors on stderr."""

import functools
import json
import logging
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn

import typer

from lidar_audit.support.errors import InputError, TrainingDivergedError
from lidar_audit.support.progress import log

BAD_INPUT = 2


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    """Show progress, and turn an error that the user can act on into one line."""

    @functools.wraps(command)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        handler, level = logging.StreamHandler(sys.stderr), log.level
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        try:
            command(*args, **kwargs)
        except (InputError, TrainingDivergedError) as error:
            _fail(str(error))
        except OSError as error:
            _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        finally:
            log.removeHandler(handler)
            log.setLevel(level)

    return wrapper


def _fail(message: str) -> NoReturn:
    print("error:", " ".join(message.splitlines()), file=sys.stderr)
    raise typer.Exit(BAD_INPUT)


def show(as_json: bool, record: Any, *lines: str) -> None:
    print(json.dumps(record) if as_json else "\n".join(lines))


def columns(rows: Iterable[Sequence[object]], right_from: int = sys.maxsize) -> list[str]:
    """Lines of aligned text. Columns from `right_from` on are set flush right."""
    cells = [[str(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if k >= right_from else cell.ljust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in cells
    ]
