"""The stage store. A stage runs once for each key, and its output appears whole or not at all."""

import glob
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from lidar_audit.study.fingerprint import Fingerprints
from lidar_audit.support.files import atomic, file_digest
from lidar_audit.support.progress import log

RECORD, SNAPSHOT, LOCKS = "entry.json", ".snapshot", "locks"


class Store:
    """As one run sees it: files are taken not to change while the run lasts."""

    def __init__(self, root: Path, claims: Path | None = None) -> None:
        """Each entry that is used leaves an empty file of its name in `claims`."""
        self.root, self.claims = root.absolute(), claims
        self._fingerprints, self._checked = Fingerprints(), set[Path]()

    def run(self, label: str, stage: Callable[..., None], **arguments: Any) -> Path:
        """The folder that holds the stage's output.

        `stage(folder, snapshot, **arguments)` fills `folder`, from its arguments alone. It may
        keep its progress in the file `snapshot`, which outlasts an interruption.
        """
        entry = self._entry(stage, arguments)
        if entry in self._checked:
            return entry
        with lock(entry):  # Whoever else wants this stage waits, and then finds it stored.
            if self.claims:
                (self.claims / entry.name).touch()
            stored = _is_sound(entry)
            log.info("%s%s", label, ": stored" * stored)
            if not stored:
                _make(entry, label, lambda *paths: stage(*paths, **arguments))
        self._checked.add(entry)
        return entry

    def _entry(self, stage: Callable[..., None], arguments: dict[str, Any]) -> Path:
        return self.root / f"{stage.__name__}-{self._fingerprints.stage_key(stage, arguments)}"


class NotStoredError(Exception):
    pass


class StoreReader(Store):
    """Runs nothing and writes nothing."""

    def run(self, label: str, stage: Callable[..., None], **arguments: Any) -> Path:
        if not ((entry := self._entry(stage, arguments)) / RECORD).exists():
            raise NotStoredError(label)
        return entry


def lock(entry: Path, timeout: float = -1) -> BaseFileLock:
    """The system frees it when its holder dies."""
    return FileLock(entry.parent / LOCKS / entry.name, timeout)


def remove(entry: Path) -> None:
    """With the drafts that killed processes left of it. The caller holds its lock."""
    for path in (entry, *entry.parent.glob(f".{glob.escape(entry.name)}.*.partial")):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def _make(entry: Path, label: str, fill: Callable[[Path, Path], None]) -> None:
    remove(entry)
    snapshot, started = entry.with_suffix(SNAPSHOT), time.monotonic()
    with atomic(entry) as draft:
        draft.mkdir()
        fill(draft, snapshot)
        seconds = round(time.monotonic() - started, 1)
        record = {"label": label, "seconds": seconds, "files": _digests(draft)}
        (draft / RECORD).write_text(json.dumps(record), encoding="utf-8")
    snapshot.unlink(missing_ok=True)


def _digests(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != RECORD)
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def _is_sound(entry: Path) -> bool:
    try:
        return json.loads((entry / RECORD).read_bytes())["files"] == _digests(entry)
    except OSError, ValueError, KeyError:
        return False
