"""Finding a data set's files, however they are named."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from lidar_audit.data.scans import SUFFIXES
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text


def listed(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def stems(folder: Path, suffix: str) -> list[str]:
    """Sorted names of a folder's files, less the hidden ones that some systems add."""
    return sorted(path.stem for path in folder.glob(f"*{suffix}") if not path.name.startswith("."))


def scan_suffix(folder: Path) -> str | None:
    """That of the scans in this folder."""
    present = [suffix for suffix in SUFFIXES if stems(folder, suffix)]
    if len(present) > 1:
        raise InputError(f"{folder}: holds both {' and '.join(present)} scans; keep one kind there")
    return present[0] if present else None


def label_folder(frames: Path, given: str | None, usual: Iterable[str]) -> Path | None:
    """The one that was given, or a usual one, or the only one with `label` in its name."""
    if given:
        if not (frames / given).is_dir():
            raise InputError(f"{frames / given}: no such folder")
        return frames / given
    for name in usual:
        if (frames / name).is_dir():
            return frames / name
    others = [path for path in frames.glob("*label*", case_sensitive=False) if stems(path, ".txt")]
    if len(others) > 1:
        names = ", ".join(sorted(path.name for path in others))
        raise InputError(f"{frames}: has labels in {names}; choose one with --label-folder")
    return others[0] if others else None


def id_matcher(known: Collection[str]) -> Callable[[str], str]:
    """From an id as someone wrote it to the known one, if just one fits.

    It may have other leading zeros, as after a spreadsheet, or its file's ending.
    """
    exact, loose = set(known), dict[str, str | None]()
    for frame_id in known:
        loose[_bare(frame_id)] = None if _bare(frame_id) in loose else frame_id
    return lambda given: given if given in exact else loose.get(_bare(given)) or given


def _bare(frame_id: str) -> str:
    for suffix in (*SUFFIXES, ".txt"):
        frame_id = frame_id.removesuffix(suffix)
    return frame_id.lstrip("0") if frame_id.isdecimal() else frame_id
