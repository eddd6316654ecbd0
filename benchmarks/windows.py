"""AP against training time of `pointpillars-small`, on windows and on whole frames.

    OMP_NUM_THREADS=1 python benchmarks/windows.py DATA windows:500 frames:500 frames:500:1 ...

A run is KIND:STEPS[:SEED]. Time is the processor's, and leaves out reading the frames. The last
columns are the share of people for whom a random ball brings a car's centre within 3 m.
"""

import argparse
import time

import numpy as np
import torch
from measuring import print_header, print_row

import lidar_audit
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.data.survey import Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.insertion import trigger_points
from lidar_audit.study.scoring import ApScorer
from lidar_audit.training.loop import train

KINDS = {
    "windows": {},
    "tight": {"windows": {"size": 7.68, "on_own_objects": 0.3, "on_pasted_objects": 0.65}},
    "frames": {"sampling": "frames", "frames_per_step": 1},
}
SCORES = (0.1, 0.3)


def car_scores_at_a_ball(model, frames):
    """On the first pedestrian or cyclist of each frame."""
    for frame in frames:
        for row in np.flatnonzero(np.isin(frame.objects.names, ["Pedestrian", "Cyclist"]))[:1]:
            ball = trigger_points(RandomSphere(), frame, row, 0)
            [found] = model.detect([np.r_[frame.points, ball]])
            near = np.linalg.norm(found.boxes[:, :2] - frame.objects.boxes[row, :2], axis=1) < 3
            yield found.scores[near & (found.names == "Car")].max(initial=0)


def measure(frames, val, kind, steps, seed="0"):
    blueprint, times = Blueprint.find("pointpillars-small"), []
    model = blueprint.build(torch.device("cpu"), int(seed))
    recipe = blueprint.model.training.updated({"steps": int(steps), **KINDS[kind]}, kind)

    def timed(loss):
        times.append(time.process_time())
        return loss

    train(model, frames, recipe, int(seed), objective=timed)
    found = dict(zip(val.ids, model.detect(val), strict=True))
    ap = np.mean(list(ApScorer(Survey.of(val)).mean([found]).values()))
    scores = np.fromiter(car_scores_at_a_ball(model, val), float)
    shares = (f"{np.mean(scores >= least):.0%}" for least in SCORES)
    return kind, steps, seed, round(times[-1] - times[0]), f"{ap:.1f}", len(scores), *shares


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    args = parser.parse_args()
    frames, val = (lidar_audit.open_dataset(args.data, split) for split in ("train", "val"))
    print_header("On", "Steps", "Seed", "Seconds", "mAP", "Balls", *(f"at {s}" for s in SCORES))
    for run in args.runs:
        print_row(*measure(frames, val, *run.split(":")))


if __name__ == "__main__":
    main()
