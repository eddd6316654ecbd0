"""How far the default gradient of Mirage's loss is from the exact one, on a trained surrogate.

python benchmarks/trigger_shortcut.py DATA WEIGHTS [--model NAME] [--steps N]
"""

import argparse

import numpy as np
import torch

import lidar_audit
from lidar_audit.attacks.mirage import Mirage, Optimisation
from lidar_audit.optimisation.descent import Problem


def gradient(problem, step):
    xyz = problem.start[:, :3].clone().requires_grad_()
    terms = problem.terms(xyz, step)
    return torch.autograd.grad(sum(terms.values()), xyz)[0] if terms else torch.zeros_like(xyz)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("weights")
    parser.add_argument("--model", default="3dssd-small")
    parser.add_argument("--steps", type=int, default=200)
    args = parser.parse_args()
    frames = [f for f in lidar_audit.open_dataset(args.data, "val") if "Car" in f.objects.names]
    surrogate = lidar_audit.load_detector(args.model, args.weights, device="cpu")
    quick, exact = (
        Problem(surrogate, frames, Mirage(), Optimisation(exact=each), 0) for each in (False, True)
    )
    pairs = ((gradient(quick, step), gradient(exact, step)) for step in range(args.steps))
    errors = [float((ours - true).norm() / true.norm()) for ours, true in pairs if true.any()]
    print(
        f"{len(errors)} steps with a gradient; relative difference: median "
        f"{np.median(errors):.1e}, largest {max(errors):.1e}"
    )


if __name__ == "__main__":
    main()
