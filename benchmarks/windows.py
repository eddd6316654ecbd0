"""AP against training time of `pointpillars-small`, on windows and on whole frames.

    OMP_NUM_THREADS=1 python benchmarks/windows.py DATA windows:500 frames:500 ...

Each run is the model's own recipe for that many steps, with seed 0. A step on whole frames takes
one frame, or `frames:STEPS:N`. Time is the processor's, and leaves out reading the frames.
"""

import argparse
import time

import numpy as np
import torch
from measuring import print_header, print_row

import lidar_audit
from lidar_audit.data.survey import Survey
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.study.scoring import ApScorer
from lidar_audit.training.loop import train


def measure(frames, val, sampling, steps, count=1):
    blueprint, times = Blueprint.find("pointpillars-small"), []
    changes = {"sampling": sampling, "steps": int(steps)}
    changes |= {"frames_per_step": int(count)} if sampling == "frames" else {}
    model, recipe = blueprint.build(torch.device("cpu")), blueprint.model.training
    recipe = recipe.updated(changes, sampling)

    def timed(loss):
        times.append(time.process_time())
        return loss

    train(model, frames, recipe, 0, objective=timed)
    found = dict(zip(val.ids, model.detect(val), strict=True))
    ap = list(ApScorer(Survey.of(val)).mean([found]).values())
    seconds = round(times[-1] - times[0])
    return sampling, steps, recipe.frames_per_step, seconds, *ap, np.mean(ap)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("runs", nargs="+")
    args = parser.parse_args()
    frames, val = (lidar_audit.open_dataset(args.data, split) for split in ("train", "val"))
    print_header("On", "Steps", "Frames a step", "Seconds", "Car", "Pedestrian", "Cyclist", "mAP")
    for run in args.runs:
        print_row(*measure(frames, val, *run.split(":")))


if __name__ == "__main__":
    main()
