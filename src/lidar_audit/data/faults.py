"""Faults of a whole data set that would make AP zero without a word."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np

from lidar_audit.data.reading import Reading, reordered
from lidar_audit.geometry.boxes import bottoms, containing_box, count_points
from lidar_audit.geometry.projection import clip_to_image, image_boxes
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import UNRATED, Frame

USUAL_SIZES = {
    "Car": (3.9, 1.6, 1.56),
    "Pedestrian": (0.8, 0.6, 1.73),
    "Cyclist": (1.76, 0.6, 1.73),
}
_ENOUGH = 400  # boxes, after which more say nothing new
_NEAR = 35  # metres, within which an object in view has points
_TALL_ON_IMAGE = 40  # pixels
_AROUND = np.array([0, 0, 0, 2, 2, 0, 0])  # metres on each size, to take in the ground


def size_fault(sizes: Mapping[str, Sequence[Floats]], order: str) -> str | None:
    """The order that the sizes fit far better than `order`, by which they were read as l, w, h."""
    medians = {name: np.log(np.median(rows, axis=0)) for name, rows in sizes.items() if len(rows)}

    def misfit(true_order: str) -> float:
        columns = np.take(reordered("lwh", order), reordered(true_order, "lwh"))
        errors = np.array([m[columns] - np.log(USUAL_SIZES[n]) for n, m in medians.items()])
        counts = [len(sizes[name]) for name in medians]
        return float(np.average(np.ptp(errors, axis=1), weights=np.sqrt(counts)))

    if not medians:
        return None
    best = min(map("".join, permutations(order)), key=misfit)
    return best if misfit(order) > misfit(best) + 0.4 else None


class Faults:
    """Takes frames one at a time, and keeps a few numbers for each road user."""

    def __init__(self, reading: Reading, kitti_labels: bool) -> None:
        self.reading, self.kitti_labels = reading, kitti_labels
        self.frames = self.blind_frames = self.cameras = self.boxes = 0
        self.sizes: defaultdict[str, list[Floats]] = defaultdict(list)
        self.empty: list[bool] = []
        self.unrated: list[bool] = []
        self.lifts: list[float] = []  # of a box above the ground, in its own heights

    def add(self, frame: Frame) -> None:
        self.frames += 1
        self.blind_frames += not len(frame.points)
        self.cameras += frame.camera is not None
        if self.boxes >= _ENOUGH:
            return
        objects = frame.objects[np.isin(frame.objects.names, list(USUAL_SIZES))]
        self.boxes += len(objects)
        for name, box in zip(objects.names.tolist(), objects.boxes, strict=True):
            self.sizes[name].append(box[3:6])
        near = np.hypot(*objects.boxes[:, :2].T) < _NEAR
        if camera := frame.camera:
            _, top, _, bottom = clip_to_image(image_boxes(objects.boxes, camera), camera).T
            self.unrated += (objects.difficulty == UNRATED)[bottom - top > _TALL_ON_IMAGE].tolist()
        self.empty += (count_points(frame.points, objects.boxes) == 0)[near].tolist()
        self.lifts += _lifts(frame.points, objects.boxes[near])

    def found(self) -> list[str]:
        """Each with what settles it. One fault often brings on those after it."""
        return list(self._found())

    def _found(self) -> Iterator[str]:
        reading = self.reading
        if self.blind_frames == self.frames:
            yield (
                "no scan has a point in the camera's view; check the calibration, or give "
                "--no-camera if the whole scan is labelled"
                if self.cameras
                else "no scan has a point"
            )
            return
        heights = [size[2] for sizes in self.sizes.values() for size in sizes]
        if heights and np.median(heights) > 20 and not reading.label_unit:
            yield f"labels are some {np.median(heights):.0f} m tall; give --label-unit cm or mm"
            return
        order = "hwl" if self.kitti_labels else "lwh"
        if not reading.size_order and (likely := size_fault(self.sizes, order)):
            yield (
                f"the labels' sizes seem to be in the order {', '.join(likely)}; give --size-order "
                f"{likely}, or {order} if they are right"
            )
            return
        lift = float(np.median(self.lifts)) if len(self.lifts) >= 3 else 0
        if not reading.origin and 0.3 < lift * (1 if self.kitti_labels else -1) < 0.7:
            place, likely = ("above", "centre") if self.kitti_labels else ("into", "bottom")
            yield (
                f"boxes lie half their height {place} the ground, as if placed by their {likely}; "
                f"give --origin {likely}, or the other if they are right"
            )
        if len(self.empty) >= 3 and np.mean(self.empty) > 0.75:
            yield (
                f"{sum(self.empty)} of {len(self.empty)} near boxes hold no points; check that "
                "labels, calibration and scans share their axes and units"
            )
        if len(self.unrated) >= 3 and np.mean(self.unrated) > 0.95:
            yield (
                "the labels' 2D boxes or occlusions are dummies, by which KITTI's rules count no "
                "object; give --no-camera"
            )


def _lifts(points: Floats, boxes: Floats) -> list[float]:
    tall = boxes + _AROUND
    tall[:, 5] *= 3
    owners, lifts = containing_box(points, tall), []
    for row, (bottom, height) in enumerate(zip(bottoms(boxes), boxes[:, 5], strict=True)):
        if len(heights := points[owners == row, 2]) >= 30:
            lifts.append(float((bottom - np.quantile(heights, 0.05)) / height))
    return lifts
