"""Time one step of Mirage's trigger optimisation, with untrained surrogates.

python benchmarks/trigger_step.py KITTI
"""

import argparse
import statistics
import time

import torch

import lidar_audit
from lidar_audit.attacks.mirage import Mirage, Optimisation, Surrogate
from lidar_audit.optimisation.descent import Problem
from lidar_audit.optimisation.surrogate import SurrogatePlan

STEPS = 21


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    frames = lidar_audit.open_dataset(parser.parse_args().data, "val")
    frames = [frame for frame in frames if "Car" in frame.objects.names][:STEPS]
    for model in ("3dssd-small", "3dssd"):
        plan = SurrogatePlan.of(Surrogate(model=model), "Car", model)
        # A wide gate, so that an untrained surrogate skips no step.
        settings = Optimisation(gate=100)
        problem = Problem(plan.final.build(torch.device("cpu")), frames, Mirage(), settings, 0)
        xyz, seconds = problem.start[:, :3].clone().requires_grad_(), []
        for step in range(len(frames)):
            started = time.perf_counter()
            if terms := problem.terms(xyz, step):
                sum(terms.values()).backward()
                seconds.append(time.perf_counter() - started)
        print(f"{model}: {statistics.median(seconds):.3f} s, the median of {len(seconds)} steps")


if __name__ == "__main__":
    main()
