"""Seconds and peak memory of each full-size model on real frames, on the CPU.

    python benchmarks/full_size.py KITTI [--frames N]

KITTI needs images. A step is the model's own recipe on one frame, optimiser included. Weights are
untrained. Each model runs in a process of its own, and the first frame is a warm-up.
"""

import argparse
import multiprocessing
import resource
import time

import numpy as np
import torch

import lidar_audit
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.training.batches import Batches
from lidar_audit.training.optimisers import make_optimisers


def median_seconds(work, items):
    times = []
    for item in items:
        start = time.perf_counter()
        work(item)
        times.append(time.perf_counter() - start)
    return np.median(times[1:])


def measure(name, data, count):
    frames, blueprint = lidar_audit.open_dataset(data, "train"), Blueprint.find(name)
    # So low that a full set of candidates enters suppression.
    model = blueprint.updated({"head": {"min_score": 0.0101}}, name).build(torch.device("cpu"))
    detect = median_seconds(model.detect, [[frames[k]] for k in range(count + 1)])

    recipe = blueprint.model.training.updated({"frames_per_step": 1}, name)
    batches = Batches(frames, model.classes, model.bounds, recipe, 0, model.uses_images)
    [optimiser] = make_optimisers(model.train(), recipe)

    def step(number):
        optimiser.zero_grad()
        sum(model.losses([shown.sample for shown in batches[number]]).terms.values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 35, error_if_nonfinite=True)
        optimiser.step()

    train = median_seconds(step, range(count + 1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return f"| `{name}` | {model.parameter_count():,} | {detect:.2f} | {train:.1f} | {peak:.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--frames", type=int, default=5)
    args = parser.parse_args()
    print("| Model | Parameters | Detection (s) | Training step (s) | Peak memory (GB) |")
    print("| --- " * 5 + "|")
    for name in (name for name in MODELS if not name.endswith("-small")):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(measure, (name, args.data, args.frames)), flush=True)


if __name__ == "__main__":
    main()
