"""The stage store. A stage runs once for each key, and its output appears whole or not at all."""

import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lidar_audit.study.fingerprint import stage_key
from lidar_audit.support.files import atomic, file_digest
from lidar_audit.support.progress import log

_RECORD = "entry.json"


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def run(self, label: str, stage: Callable[..., None], **arguments: Any) -> Path:
        """The folder that holds the stage's output.

        `stage(folder, snapshot, **arguments)` fills `folder`, from its arguments alone. It may
        keep its progress in the file `snapshot`, which outlasts an interruption.
        """
        entry = self.root / f"{stage.__name__}-{stage_key(stage, arguments)}"
        if _is_sound(entry):
            log.info("%s: stored", label)
            return entry
        log.info("%s", label)
        shutil.rmtree(entry, ignore_errors=True)
        snapshot, started = entry.with_suffix(".snapshot"), time.monotonic()
        try:
            with atomic(entry) as draft:
                draft.mkdir()
                stage(draft, snapshot, **arguments)
                seconds = round(time.monotonic() - started, 1)
                record = {"label": label, "seconds": seconds, "files": _digests(draft)}
                (draft / _RECORD).write_text(json.dumps(record), encoding="utf-8")
        except OSError:
            if not _is_sound(entry):  # Otherwise another run finished the same stage first.
                raise
        snapshot.unlink(missing_ok=True)
        return entry


def _digests(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != _RECORD)
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in files}


def _is_sound(entry: Path) -> bool:
    try:
        return json.loads((entry / _RECORD).read_bytes())["files"] == _digests(entry)
    except (OSError, ValueError, KeyError):
        return False
