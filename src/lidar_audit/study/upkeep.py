"""Which runs need which entries of a store, and removing the rest."""

import contextlib
import hashlib
import os
import re
from collections import defaultdict
from pathlib import Path

from filelock import Timeout

from lidar_audit.records.results import PROGRESS_FILE, RESULTS_FILE
from lidar_audit.records.usage import Usage
from lidar_audit.study.store import LOCKS, SNAPSHOT, lock, remove
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import write_text

_RUNS, _POINTER = "runs", "folder.txt"
_OF_AN_ENTRY = re.compile(r"\.?(\w+-[0-9a-f]{32})(\.snapshot)?(\.[0-9a-f]{8}\.partial)?")


def open_claims(store: Path, out: Path) -> Path:
    """The folder in which the run in `out` names the entries that it uses."""
    # Relative, so that a run and its store can move together.
    pointer = os.path.relpath(out.resolve(), store.resolve())
    claims = store.absolute() / _RUNS / hashlib.sha256(os.fsencode(pointer)).hexdigest()[:16]
    write_text(claims / _POINTER, pointer)
    return claims


def drop_old_claims(claims: Path) -> None:
    """Those that were not renewed since `open_claims`."""
    opened = (claims / _POINTER).stat().st_mtime_ns
    for claim in claims.iterdir():
        if claim.stat().st_mtime_ns < opened:
            claim.unlink()


def usage(store: Path, prune: bool) -> Usage:
    if not (store / LOCKS).is_dir():
        raise InputError(f"{store}: not a store, nor a run's folder that holds one")
    sizes: defaultdict[str, int] = defaultdict(int)
    for path in store.iterdir():
        if match := _OF_AN_ENTRY.fullmatch(path.name):
            sizes[match[1]] += _size(path)
    runs = {claims: folder for claims, folder in _runs(store).items() if _is_kept(folder)}
    claimed = {claim.name for claims in runs for claim in claims.iterdir()}
    unneeded = sorted(sizes.keys() - claimed)
    removed = [name for name in unneeded if prune and _remove_unclaimed(store / name)]
    return Usage(
        entries=len(sizes),
        bytes=sum(sizes.values()),
        runs=sorted(map(str, runs.values())),
        lost_runs=sorted(str(f) for claims, f in _runs(store).items() if claims not in runs),
        unneeded_entries=len(unneeded),
        unneeded_bytes=sum(sizes[name] for name in unneeded),
        removed_entries=len(removed),
        removed_bytes=sum(sizes[name] for name in removed),
    )


def _runs(store: Path) -> dict[Path, Path]:
    """The folder of each run, by that of its claims."""
    pointers = store.glob(f"{_RUNS}/*/{_POINTER}")
    return {p.parent: (store / p.read_text(encoding="utf-8")).resolve() for p in pointers}


def _is_kept(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RESULTS_FILE, PROGRESS_FILE))


def _remove_unclaimed(entry: Path) -> bool:
    """A run may have started meanwhile, so its claims are looked at again under the lock."""
    with contextlib.suppress(Timeout), lock(entry, timeout=0):
        runs = _runs(entry.parent).items()
        if not any((claims / entry.name).exists() and _is_kept(folder) for claims, folder in runs):
            remove(entry)
            entry.with_suffix(SNAPSHOT).unlink(missing_ok=True)
            return True
    return False


def _size(path: Path) -> int:
    size = 0
    for file in (path, *path.rglob("*")):
        with contextlib.suppress(FileNotFoundError):  # A running stage renames its drafts.
            size += file.stat().st_size * file.is_file()
    return size
