"""A victim that the user trains and runs in another framework."""

import os
import re
from pathlib import Path

from lidar_audit.data.files import by_stem
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.reading import Reading
from lidar_audit.data.results import read_result_file
from lidar_audit.poisoning.export import copy_ids, export
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.records.results import Victim
from lidar_audit.study.fingerprint import content_key
from lidar_audit.study.labs import Found, Lab
from lidar_audit.study.site import Site
from lidar_audit.study.spec import EXTERNAL
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import new_folder, write_text
from lidar_audit.support.progress import log

_INSTRUCTIONS = """\
Train these models with your own framework, and run each on the val split of the data sets named.
Then repeat the same `lidar-audit run`, which reads the results.

Give every model the same recipe, and change nothing but the data and the seed. Fine-tune all
but the base from the base, or else train all from scratch. Prepare each data set by itself, so
that pasted objects and reduced scans come from the set in hand.

Write one text file for each val frame, named as its scan, and empty if nothing was found. Keep
boxes down to a score of 0.1. A line is a KITTI result, or a box in the LiDAR frame by its centre:

    x y z length width height yaw class score

Paths start at this file's folder.
{models}"""


def instructions(out: Path, victim: str) -> Path:
    return out / EXTERNAL / "results" / victim / "INSTRUCTIONS.txt"


class ExternalLab(Lab[str]):
    """Exports data sets, and reads the results once they are there.

    Folder names end in a digest of what they depend on, so that results are never taken for
    those of other data or settings.
    """

    def __init__(self, name: str, site: Site, out: Path) -> None:
        super().__init__(Victim(name=name, model=EXTERNAL), site)
        train, val = site.train, site.val
        self.val, self.data = val, out / EXTERNAL / "data"
        self.instructions = instructions(out, name)
        self.folder = self.instructions.parent
        self.splits = {"train": train.dataset.ids, "val": val.dataset.ids}
        ids = sorted({*train.dataset.ids, *val.dataset.ids})
        self.frames = FolderDataset(val.dataset.layout, "train and val", ids)
        images = all(f.camera and f.camera.image for f in (*train.outlines, *val.outlines))
        self.trained_on, self.tested_on = train.everything(images), val.everything(images)
        self.tasks: dict[str, list[str]] = {}
        self._found: dict[Path, Found] = {}

    @property
    def waiting(self) -> int:
        """The number of folders whose results are still to come."""
        return sum(not found for found in self._found.values())

    def base(self) -> str:
        return self._model("base", "a seed that no other model has", None)

    def fine_tune(
        self,
        base: str,
        seed: int,
        poison: Manifest | None,
        favoured: tuple[str, ...] = (),
        title: str = "",
    ) -> tuple[str, None]:
        name = f"{poison.attack if poison else 'twin'}-seed-{seed}"
        return self._model(name, f"seed {seed}", poison), None

    def detect(self, model: str, triggers: Manifest | None) -> Found:
        data = self._export(triggers)
        results = self.folder / model / data.name
        if results not in self._found:
            self._ask_for(model, data, results)
            self._found[results] = self._read(results)
        return self._found[results]

    def _ask_for(self, model: str, data: Path, results: Path) -> None:
        results.mkdir(parents=True, exist_ok=True)
        self.tasks[model].append(f"  run on    {self._relative(data)}")
        self.tasks[model].append(f"    into    {self._relative(results)}")
        listed = "".join(
            f"\n{name}\n" + "\n".join(lines) + "\n" for name, lines in self.tasks.items()
        )
        write_text(self.instructions, _INSTRUCTIONS.format(models=listed))

    def _read(self, results: Path) -> Found:
        if not by_stem(results, ".txt"):
            return {}
        # The exports are renamed already, so a name that they may hold stays as it is.
        given, ids = self.frames.reading.class_map, copy_ids(self.frames.ids)
        reading = Reading(
            class_map={old: new for old, new in given.items() if old not in given.values()}
        )
        found = {
            frame.id: read_result_file(results / f"{ids[frame.id]}.txt", frame.camera, reading)
            for frame in self.val.outlines
        }
        reported = {name for each in found.values() for name in each.names.tolist()}
        if reported and not any(reported & set(frame.objects.names) for frame in self.val.outlines):
            raise InputError(
                f"{results}: no class here ({', '.join(sorted(reported)[:5])}) is in the labels; "
                "--class-map renames them"
            )
        return found

    def _model(self, name: str, seed: str, poison: Manifest | None) -> str:
        name = _folder_name(name, self.trained_on, poison)
        data = self._relative(self._export(poison))
        self.tasks.setdefault(name, [f"  train on  {data}, with {seed}"])
        return name

    def _export(self, manifest: Manifest | None) -> Path:
        """The clean set is the one real copy, and the others share its files."""
        name = f"{manifest.attack}-{manifest.purpose}" if manifest else "clean"
        path = self.data / _folder_name(name, self.trained_on, self.tested_on, manifest)
        if not path.exists():
            clean = self._export(None) if manifest else None
            log.info("export %s", path)
            with new_folder(path) as folder:
                # An edit in one export would show in the others.
                export(self.frames, self.splits, manifest, folder, clean, read_only=True)
        return path

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()


def _folder_name(name: str, *inputs: object) -> str:
    return re.sub(r"[^\w-]", "-", name) + "-" + content_key(*inputs)[:8]
