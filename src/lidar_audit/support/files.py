"""Reading text, and writing files and folders whole or not at all."""

import csv
import hashlib
import os
import shutil
import tomllib
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lidar_audit.support.errors import InputError

PathLike = str | os.PathLike[str]


def read_text(path: Path, most_bytes: int | None = None) -> str:
    try:
        if most_bytes and path.stat().st_size > most_bytes:
            raise InputError(f"{path}: is larger than such a file may be, at {most_bytes:,} bytes")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None


def read_table(path: Path, *columns: str) -> list[dict[str, str]]:
    """These columns of a CSV file with a header, as spreadsheets save it."""
    text = read_text(path)
    table = csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.count))
    cells = [[cell.strip() for cell in row] for row in table]
    header, *rows = [row for row in cells if any(row)] or [[]]
    header = [word.lower() for word in header]
    if not set(columns) <= set(header):
        raise InputError(f"{path}: the first line must name the columns: {','.join(columns)}")
    records = (dict(zip(header, row, strict=False)) for row in rows)
    return [{column: record.get(column, "") for column in columns} for record in records]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as draft:
        draft.write_bytes(content)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a free name beside `path`. What is made there replaces `path` on success only."""
    path = path.absolute()
    new_parents = [parent for parent in path.parents if not parent.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield draft
        draft.replace(path)
    except BaseException:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)
        for parent in new_parents:
            if not any(parent.iterdir()):
                parent.rmdir()
        raise


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield an empty folder that becomes `path` on success. `path` must hold nothing yet."""
    require_unused(path)
    filling = path.is_dir()  # It may be a mount point or the working folder, and must stay.
    target = path / ".contents" if filling else path
    with atomic(target) as draft:
        draft.mkdir()
        yield draft
    if filling:
        for child in sorted(target.iterdir()):  # A notice in capitals comes before the data.
            child.rename(path / child.name)
        target.rmdir()


def require_unused(folder: Path) -> None:
    if not (folder.is_dir() and not any(folder.iterdir())):
        require_new(folder)


def require_new(path: Path) -> None:
    if path.exists(follow_symlinks=False):
        raise InputError(f"{path}: already exists; choose a new name, or remove it first")


def require_outside(path: Path, data: Path) -> None:
    if path.resolve().is_relative_to(data.resolve()):
        raise InputError(f"{path}: lies inside the data set {data}, which is never written to")
