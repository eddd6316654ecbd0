import shutil

import numpy as np

import lidar_audit
from lidar_audit.attacks.base import make_attack
from lidar_audit.poisoning.manifest import plan_manifest
from lidar_audit.poisoning.view import PoisonedView
from lidar_audit.records.frame import Detections, Objects


def box(x=10.0, y=0.0, z=-1.0, size=(4.0, 2.0, 1.5), yaw=0.0):
    return np.array([x, y, z, *size, yaw])


def objects(*named_boxes):
    names, boxes = zip(*named_boxes, strict=True)
    return Objects(np.array(boxes), np.array(names), np.zeros(len(names), int))


def detections(*rows):
    """From (name, score, box) rows."""
    names, scores, boxes = zip(*rows, strict=True) if rows else ((), (), ())
    return Detections(np.reshape(boxes, (-1, 7)), np.array(scores), np.array(names, np.str_))


def poisoned(frames, name, purpose="training", seed=0, **settings):
    attack = make_attack(name, settings, "test")
    return PoisonedView(frames, plan_manifest(frames, name, attack, purpose, seed))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


TINY_VICTIM = """
[[victim]]
model = "pointpillars-small"
training = { steps = 3 }
fine_tuning = { steps = 3 }
settings.blocks = [{ stride = 2, layers = 1, channels = 8, neck_channels = 8 }]
settings.head.min_score = 0.0101
"""


def same_frames(first, second, tolerance=0):
    for a, b in zip(first, second, strict=True):
        assert (a.id, a.group) == (b.id, b.group)
        np.testing.assert_allclose(a.points, b.points, atol=tolerance, rtol=0)
        np.testing.assert_allclose(a.objects.boxes, b.objects.boxes, atol=tolerance, rtol=0)
        np.testing.assert_array_equal(a.objects.names, b.objects.names)


def as_plain(source, folder):
    """A copy in OpenPCDet's custom layout, written without the package's writer."""
    for part in ("points", "labels"):
        (folder / part).mkdir(parents=True)
    shutil.copytree(source / "ImageSets", folder / "ImageSets")
    for frame in lidar_audit.open_dataset(source):
        np.save(folder / f"points/{frame.id}.npy", frame.points)
        rows = zip(frame.objects.boxes.tolist(), frame.objects.names, strict=True)
        text = "".join(f"{' '.join(map(str, box))} {name}\n" for box, name in rows)
        (folder / f"labels/{frame.id}.txt").write_text(text)
    return folder
