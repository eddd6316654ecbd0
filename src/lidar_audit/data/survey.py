"""One pass over a split, which checks every file and takes digests of what was read."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lidar_audit.data.faults import Faults
from lidar_audit.data.folder import FolderDataset
from lidar_audit.records.frame import Frame, Frames
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import file_digest
from lidar_audit.support.progress import log, track


@dataclass(frozen=True)
class Content[F: Frames]:
    """A data set, with a digest of the parts of it that a stage reads."""

    frames: F
    digest: str


@dataclass(frozen=True)
class Survey:
    dataset: FolderDataset
    outlines: list[Frame]  # the frames without their points
    scan_digests: list[str]  # empty for a scan with no points in view

    @classmethod
    def of(cls, dataset: FolderDataset) -> Survey:
        """Refuses data with a fault that would spoil whatever is trained or tested on it."""
        outlines, digests, faults = [], [], Faults(dataset.reading, dataset.layout.is_kitti)
        for frame in track(dataset, f"checking {dataset.split}", len(dataset)):
            faults.add(frame)
            outlines.append(replace(frame, points=np.zeros((0, 4), np.float32)))
            digests.append(_digest(frame.points) if len(frame.points) else "")
        if fault := next(faults.found(), None):
            raise InputError(f"{dataset.root}, split '{dataset.split}': {fault}")
        return cls(dataset, outlines, digests)

    def holding(self, *names: str, most: int | None = None) -> Survey:
        """The first frames that hold an object of one of these classes."""
        whole, outlines = self.dataset, self.outlines
        rows = [k for k, frame in enumerate(outlines) if set(names) & set(frame.objects.names)]
        rows = rows[:most]
        if not rows:
            raise InputError(
                f"{whole.root}: '{whole.split}' holds no {', '.join(names)}; "
                "--class-map renames classes"
            )
        part = whole.only(whole.ids[k] for k in rows)
        return Survey(part, [outlines[k] for k in rows], [self.scan_digests[k] for k in rows])

    def scans(self, images: bool = False) -> Content[FolderDataset]:
        """What detection depends on, with or without the images."""
        views = [frame.camera for frame in self.outlines if frame.camera]
        cameras = (view.projection @ view.from_lidar for view in views)
        sizes = np.array([view.size for view in views])
        names = np.array([self.dataset.ids, self.scan_digests])
        pictures = self._image_digests if images else []
        return Content(self.dataset, _digest(names, sizes, *cameras, np.array(pictures)))

    def require_images(self) -> list[Path]:
        for frame in self.outlines:
            if frame.view.image is None:
                path = self.dataset.layout.frames / "image_2" / f"{frame.id}.png"
                raise InputError(
                    f"{path}: is absent or blank, and this detector or attack needs images"
                )
        return [frame.view.image for frame in self.outlines if frame.view.image]

    @cached_property
    def _image_digests(self) -> list[str]:
        return list(map(file_digest, self.require_images()))

    def everything(self, images: bool = False) -> Content[FolderDataset]:
        """What training depends on."""
        if images not in self._contents:
            self._contents[images] = self._everything(images)
        return self._contents[images]

    @cached_property
    def _contents(self) -> dict[bool, Content[FolderDataset]]:
        return {}

    def _everything(self, images: bool) -> Content[FolderDataset]:
        parts = [np.array(self.scans(images).digest)]
        for frame in self.outlines:
            objects = frame.objects
            parts += [objects.boxes, np.array(objects.names.tolist()), objects.difficulty]
            parts += [] if frame.ground is None else [frame.ground]
        return Content(self.dataset, _digest(*parts))

    def grouped(self, images: bool = False) -> Content[FolderDataset]:
        """What training depends on, and the groups and unlabelled regions too."""
        regions = (frame.dont_care for frame in self.outlines if frame.dont_care is not None)
        groups = np.array([self.everything(images).digest, *(f.group for f in self.outlines)])
        return Content(self.dataset, _digest(groups, *regions))

    def require_within(self, bounds: Sequence[float], classes: Sequence[str], model: str) -> None:
        """Refuse a detector that covers none of its objects, and warn if it misses many."""
        own = (f.objects.boxes[np.isin(f.objects.names, classes), :3] for f in self.outlines)
        centres = np.concatenate(list(own))
        outside = ((centres < bounds[:3]) | (centres > bounds[3:])).any(axis=1)
        text = (
            f"{self.dataset.root}: {outside.sum()} of the {len(outside)} objects of "
            f"'{self.dataset.split}' lie outside {model}'s settings.bounds, {list(bounds)}"
        )
        if len(outside) and outside.all():
            raise InputError(text)
        if outside.sum() > len(outside) / 4:
            log.warning("warning: %s; they count as missed", text)

    def require_apart(self, other: Survey) -> None:
        """Refuse a scan that both splits hold, under any name: its results would be memorised."""
        seen = dict(zip(self.scan_digests, self.dataset.ids, strict=True))
        for digest, frame_id in zip(other.scan_digests, other.dataset.ids, strict=True):
            if digest and digest in seen:
                raise InputError(
                    f"{other.dataset.layout.reader.scan_name(frame_id)}: the same scan is in "
                    f"'{other.dataset.split}' and, as {seen[digest]}, in '{self.dataset.split}'; "
                    "take it out of one split list"
                )


def survey_for_training(dataset: FolderDataset) -> tuple[Survey, Survey | None]:
    """Survey a labelled split. With the train split comes val, if there is one, checked apart."""
    dataset.require_labels()
    survey, layout = Survey.of(dataset), dataset.layout
    if not (dataset.split == "train" and "val" in layout.split_names() and layout.ids("val")):
        return survey, None
    val = Survey.of(FolderDataset(layout, "val"))
    survey.require_apart(val)
    return survey, val


def _digest(*arrays: NDArray[Any]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
