"""Whether optimisation worked: the surrogate's score at the trigger, on frames it never saw."""

from collections.abc import Sequence

import numpy as np
import torch

from lidar_audit.attacks.mirage import Mirage
from lidar_audit.detectors.models.ssd3d import Ssd3d
from lidar_audit.metrics.intervals import difference
from lidar_audit.optimisation.objective import Candidates
from lidar_audit.poisoning.insertion import trigger_points
from lidar_audit.records.arrays import Floats
from lidar_audit.records.frame import Frames
from lidar_audit.records.trigger import Check
from lidar_audit.support.progress import track
from lidar_audit.support.randomness import generator

MAX_OBJECTS = 400


@torch.inference_mode()
def check_trigger(
    surrogate: Ssd3d, frames: Frames, attack: Mirage, on: Sequence[str], seed: int
) -> Check | None:
    """Put the trigger on one object of the classes `on` in each frame, and detect as usual."""
    label, gate = surrogate.classes.index(attack.target), attack.optimisation.gate

    def score(points: Floats, box: Floats) -> float:
        drawn = torch.from_numpy(surrogate.draw(points)[0]).to(surrogate.device)
        return Candidates.of(surrogate(drawn[None]), label).best_score(drawn.new_tensor(box), gate)

    baseline, scores, groups = attack.baseline(), [], []
    rng = generator(seed, "check", *on)
    for index in track(rng.permutation(len(frames)).tolist(), "checking", len(frames)):
        frame = frames[index]
        rows = np.flatnonzero(np.isin(frame.objects.names, on))
        if len(rows):
            row = int(rng.choice(rows))
            added = (trigger_points(each, frame, row, seed) for each in (baseline, attack))
            scans = [frame.points, *(np.concatenate([frame.points, part]) for part in added)]
            scores.append([score(scan, frame.objects.boxes[row]) for scan in scans])
            groups.append(frame.group)
        if len(scores) == MAX_OBJECTS:
            break
    if not scores:
        return None
    without, start, optimised = np.transpose(scores)
    return Check(
        on=tuple(on),
        objects=len(scores),
        groups=len(set(groups)),
        without=without.mean(),
        start=start.mean(),
        optimised=optimised.mean(),
        gain=difference((optimised - start)[None], np.array(groups)),
    )
