"""Time full-size models on a GPU, on simulated scenes, with untrained weights.

    python benchmarks/gpu.py SCENES [--models NAME...] [--steps N]

Training is the model's own recipe, with reading, augmentation and the optimiser. Each figure leaves
out a warm-up.
"""

import argparse
import time

import torch

import lidar_audit
from lidar_audit.attacks.mirage import Mirage, Optimisation, Surrogate
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.optimisation.descent import Problem, descend
from lidar_audit.optimisation.surrogate import SurrogatePlan
from lidar_audit.training.loop import train

GPU = torch.device("cuda")
WARM_UP = 20


def training(name, frames, precision, steps):
    """Frames per second, and peak gigabytes."""
    blueprint, times = Blueprint.find(name), []
    changes = {"steps": WARM_UP + steps + 1, "precision": precision}
    recipe = blueprint.model.training.updated(changes, name)

    def timed(loss):
        times.append(time.perf_counter())
        return loss

    torch.cuda.reset_peak_memory_stats()
    train(blueprint.build(GPU), frames, recipe, 0, objective=timed)
    rate = steps * recipe.frames_per_step / (times[-1] - times[-1 - steps])
    return rate, torch.cuda.max_memory_allocated() / 1e9


def detection(name, frames):
    """Frames per second, one at a time."""
    # So low that a full set of candidates enters suppression.
    model = lidar_audit.load_detector(name, changes={"settings.head.min_score": 0.0101})
    frames = [frames[index] for index in range(45)]
    model.detect(frames[:5])
    start = time.perf_counter()
    model.detect(frames[5:])
    return 40 / (time.perf_counter() - start)


def trigger_step(frames):
    """Seconds. The gate is wide, so that an untrained surrogate skips no step."""
    surrogate = SurrogatePlan.of(Surrogate(model="3dssd"), "Car", "").final.build(GPU)
    frames = [frames[index] for index in range(20)]

    def seconds(passes):
        settings = Optimisation(gate=100, passes=passes, stop_below=0)
        problem, start = Problem(surrogate, frames, Mirage(), settings, 0), time.perf_counter()
        descend(problem)
        return time.perf_counter() - start

    _, short, long = seconds(1), seconds(1), seconds(4)
    return (long - short) / (3 * len(frames))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--models", nargs="*", default=[m for m in MODELS if "-" not in m])
    parser.add_argument("--steps", type=int, default=100)
    args = parser.parse_args()
    frames = lidar_audit.open_dataset(args.data, "train")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    print(
        "| Model | Detection | Training | in bfloat16 | Peak memory (GB) |\n" + "| --- " * 5 + "|"
    )
    for name in args.models:
        rate, peak = training(name, frames, "float32", args.steps)
        mixed, _ = training(name, frames, "bfloat16", args.steps)
        cells = f"{detection(name, frames):.0f} | {rate:.0f} | {mixed:.0f} | {peak:.1f}"
        print(f"| `{name}` | {cells} |", flush=True)
    print(f"\nOne step of the trigger's optimisation: {1000 * trigger_step(frames):.1f} ms")


if __name__ == "__main__":
    main()
