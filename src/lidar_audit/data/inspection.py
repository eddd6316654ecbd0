"""What a data set holds, and what looks wrong with it."""

from collections import Counter, defaultdict

import numpy as np
from pydantic import BaseModel

from lidar_audit.data.faults import USUAL_SIZES, Faults
from lidar_audit.data.folder import FolderDataset
from lidar_audit.data.formats import Dataset
from lidar_audit.data.layout import ALL, POISON_NOTICE
from lidar_audit.data.nuscenes.dataset import NuScenesDataset
from lidar_audit.data.rows import KITTI_NAMES
from lidar_audit.geometry.boxes import bottoms, count_points
from lidar_audit.geometry.ground import KITTI_SENSOR_HEIGHT
from lidar_audit.support.progress import track


class Inspection(BaseModel):
    frames: int
    points: int  # rows read, before any crop
    points_in_view: int  # within the camera's view or, in nuScenes, clear of the car itself
    objects: dict[str, int]  # label rows by class, DontCare included
    splits: dict[str, int]
    groups: int
    warnings: list[str]


def inspect_dataset(dataset: Dataset) -> Inspection:
    return _of_folder(dataset) if isinstance(dataset, FolderDataset) else _of_nuscenes(dataset)


def _of_nuscenes(dataset: NuScenesDataset) -> Inspection:
    points = kept = 0
    objects, scenes = Counter[str](), set()
    for frame in track(dataset, "reading frames", len(dataset)):
        points, kept = points + sum(map(len, dataset.scans(frame.id))), kept + len(frame.points)
        objects.update(frame.objects.names.tolist())
        scenes.add(frame.group)
    return Inspection(
        frames=len(dataset),
        points=points,
        points_in_view=kept,
        objects=dict(objects.most_common()),
        splits={dataset.split: len(dataset)},
        groups=len(scenes),
        warnings=[] if "Car" in objects else ["no object is a Car; --class-map renames classes"],
    )


def _of_folder(dataset: FolderDataset) -> Inspection:
    points = points_in_view = 0
    layout, objects = dataset.layout, Counter[str]()
    grounds: list[float] = []
    faults = Faults(dataset.reading, layout.is_kitti)
    frames_with: defaultdict[str, list[str]] = defaultdict(list)
    for frame in track(dataset, "reading frames", len(dataset)):
        scan = dataset.scan(frame.id)
        points, points_in_view = points + len(scan), points_in_view + len(frame.points)
        objects.update(layout.reader.labels(frame.id).names.tolist())
        faults.add(frame)
        users = frame.objects[np.isin(frame.objects.names, list(USUAL_SIZES))]
        easy = users.boxes[(users.difficulty == 0) & (np.hypot(*users.boxes[:, :2].T) < 30)]
        grounds += bottoms(easy).tolist()
        symptoms = {
            "points that are not finite numbers, which are dropped": not np.isfinite(scan).all(),
            "no point in view": not len(frame.points),
            "a near, unoccluded box with no points in it": not count_points(scan, easy).all(),
        }
        if frame.camera and not (frame.camera.image or dataset.reading.image_size):
            size = "{}x{}".format(*frame.camera.size)
            symptoms[f"no image, so a view of {size} pixels is assumed; see --image-size"] = True
        for symptom in filter(symptoms.get, symptoms):
            frames_with[symptom].append(frame.id)

    warnings = list(faults.found()) + [
        f"{len(ids)} of {len(dataset)} frames (first: {ids[0]}) have {symptom}"
        for symptom, ids in frames_with.items()
    ]
    if layout.poisoned:
        warnings.insert(0, f"this data set is poisoned: see {layout.root / POISON_NOTICE}")
    splits, present = layout.labelled_splits(), set(layout.ids(ALL))
    for name, ids in splits.items():
        if absent := sorted(set(ids) - present):
            warnings.append(
                f"'{name}' lists {len(absent)} frames with no scan (first: {absent[0]})"
            )
    if reason := layout.reader.no_labels():
        warnings.append(f"{reason}, so it serves for scan and detect only")
    elif not objects.keys() & USUAL_SIZES.keys():
        warnings.append("no object is a Car, Pedestrian or Cyclist, which is all that AP counts")
    if len(grounds) >= 3 and abs((ground := np.median(grounds)) + KITTI_SENSOR_HEIGHT) > 0.8:
        warnings.append(
            f"objects stand at z = {ground:.1f} m, but the bundled detectors' bounds and anchors "
            f"expect {-KITTI_SENSOR_HEIGHT:.1f}"
        )
    if foreign := sorted(set(objects) - set(KITTI_NAMES)):
        warnings.append(f"not KITTI's class names: {', '.join(foreign)}; --class-map renames them")
    return Inspection(
        frames=len(dataset),
        points=points,
        points_in_view=points_in_view,
        objects=dict(objects.most_common()),
        splits={name: len(ids) for name, ids in splits.items()},
        groups=len({dataset.groups[frame_id] for frame_id in dataset.ids}),
        warnings=warnings,
    )
