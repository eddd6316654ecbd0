import numpy as np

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
