"""Faults of a whole data set that would make AP zero without a word."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import permutations

import numpy as np

from lidar_audit.data.reading import Reading, as_option, reordered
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


def form_fault(
    sizes: Mapping[str, Sequence[Floats]],
    in_kitti_form: bool,
    reading: Reading,
    option: Callable[[str, str], str] = as_option,
) -> str | None:
    """Of road users' lengths, widths and heights as they were read, by class."""
    heights = [size[2] for own in sizes.values() for size in own]
    if heights and (height := np.median(heights)) > 20 and not reading.label_unit:
        unit = "cm" if height < 500 else "mm"
        return f"boxes are some {height:.0f} m tall; give {option('label_unit', unit)}"
    order = "hwl" if in_kitti_form else "lwh"
    if not reading.size_order and (likely := _likely_order(sizes, order)):
        return (
            f"the sizes seem to be in the order {', '.join(likely)}; give "
            f"{option('size_order', likely)}, or {order} if they are right"
        )
    return None


def is_half_off(lifts: Sequence[float], in_kitti_form: bool) -> str | None:
    """The origin that would explain how far boxes are raised, in their own heights."""
    lift = float(np.median(lifts)) if len(lifts) >= 3 else 0
    sign, likely = (1, "centre") if in_kitti_form else (-1, "bottom")
    return likely if 0.3 < sign * lift < 0.7 else None


def _likely_order(sizes: Mapping[str, Sequence[Floats]], order: str) -> str | None:
    """One that the sizes fit far better than `order`. People vary too much for a few to tell."""
    telling = {name: own for name, own in sizes.items() if len(own) >= (1 if name == "Car" else 5)}
    medians = {name: np.log(np.median(own, axis=0)) for name, own in telling.items()}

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
        self.unseen: list[bool] = []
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
            left, top, right, bottom = clip_to_image(image_boxes(objects.boxes, camera), camera).T
            self.unseen += (right <= left).tolist()
            self.unrated += (objects.difficulty == UNRATED)[bottom - top > _TALL_ON_IMAGE].tolist()
        self.empty += (count_points(frame.points, objects.boxes) == 0)[near].tolist()
        self.lifts += _lifts(frame.points, objects.boxes[near])

    def found(self) -> Iterator[str]:
        """Each with what settles it. One fault often brings on those after it."""
        reading = self.reading
        if self.blind_frames == self.frames:
            yield (
                "no scan has a finite point in the camera's view; check the calibration, or give "
                "--no-camera if the whole scan is labelled"
                if self.cameras
                else "no scan has a finite point"
            )
            return
        if fault := form_fault(self.sizes, self.kitti_labels, reading):
            yield fault
            return
        if len(self.unseen) >= 3 and np.mean(self.unseen) > 0.25:
            yield (
                f"{sum(self.unseen)} of {len(self.unseen)} boxes lie outside the camera's view, to "
                "which scans are cropped; give --no-camera if the whole scan is labelled"
            )
        if not reading.origin and (likely := is_half_off(self.lifts, self.kitti_labels)):
            yield (
                f"boxes lie half their height off the ground, as if placed by their {likely}; "
                f"give --origin {likely}, or the other origin if they are right"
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
