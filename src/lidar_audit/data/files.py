"""Finding a data set's files, whatever their letter case and leading zeros."""

from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from pathlib import Path

from lidar_audit.data.scans import SUFFIXES
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text


def child(folder: Path, name: str) -> Path:
    """The entry of that name in any letter case; if there is none, as it was given."""
    exact = folder / name
    return exact if exact.exists() else next(folder.glob(name, case_sensitive=False), exact)


def listed(path: Path) -> list[str]:
    return [line.strip() for line in read_text(path).splitlines() if line.strip()]


def by_stem(folder: Path, suffix: str) -> dict[str, Path]:
    """A folder's files in order, less the hidden ones that some systems add."""
    paths = (p for p in folder.glob(f"*{suffix}", case_sensitive=False) if p.name[0] != ".")
    return dict(sorted((path.stem, path) for path in paths))


class FrameFiles:
    """A folder with one file for each frame."""

    def __init__(self, folder: Path, suffix: str) -> None:
        self.folder, self.suffix = folder, suffix

    def __getitem__(self, frame_id: str) -> Path:
        exact = self.folder / f"{frame_id}{self.suffix}"
        return exact if exact.exists() else self._paths.get(self._matched(frame_id), exact)

    def ids(self) -> list[str]:
        return list(self._paths)

    @cached_property
    def _paths(self) -> dict[str, Path]:
        return by_stem(self.folder, self.suffix)

    @cached_property
    def _matched(self) -> Callable[[str], str]:
        return id_matcher(self._paths)


def scan_suffix(folder: Path) -> str | None:
    """That of the scans in this folder."""
    present = [suffix for suffix in SUFFIXES if by_stem(folder, suffix)]
    if len(present) > 1:
        raise InputError(f"{folder}: holds both {' and '.join(present)} scans; keep one kind there")
    return present[0] if present else None


def label_folder(frames: Path, given: str | None, usual: Iterable[str]) -> Path | None:
    """The one that was given, or a usual one, or the only one with `label` in its name."""
    for path in (child(frames, name) for name in ([given] if given else usual)):
        if path.is_dir():
            return path
    if given:
        raise InputError(f"{frames / given}: no such folder")
    others = [p for p in frames.glob("*label*", case_sensitive=False) if by_stem(p, ".txt")]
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
