"""The public function that shows known triggers to a finished model."""

from lidar_audit.api.data import Data, opened
from lidar_audit.attacks.known import known_triggers
from lidar_audit.data.folder import FolderDataset
from lidar_audit.detectors.base import Detector
from lidar_audit.probing.reactions import reactions
from lidar_audit.records.frame import spread
from lidar_audit.records.probe import Probe
from lidar_audit.support.errors import InputError

_FRAMES = 200


def probe(data: Data, detector: Detector, *, seed: int = 0) -> Probe:
    """Show every known trigger beside harmless shapes like it, on labelled val frames."""
    dataset = opened(data, "val")
    if isinstance(dataset, FolderDataset):
        dataset.require_labels()
    frames = spread(dataset, _FRAMES)
    found = reactions(detector, frames, known_triggers(detector.uses_images), seed)
    if not any(each.objects for each in found):
        raise InputError(
            f"{dataset.root}: the model finds none of its cars, pedestrians or cyclists, so there "
            "is nothing to show a trigger on; check the weights and --class-map"
        )
    reacts_to = [each.trigger for each in found if each.verdict == "reacts"]
    return Probe(frames=len(frames), reacts_to=reacts_to, reactions=found)
