"""Full-size PointPillars and SECOND beside MMDetection3D, on the same frames and weights.

SECOND runs on one thread alone, since spconv gives wrong values on more. Weights are the peer's
untrained ones. A step is the forward and backward pass over one frame's cars, unaugmented.
"""

import json
import os
import statistics
import subprocess
import sys
from itertools import product

import numpy as np
import peer_side
import torch
from measuring import median_seconds, print_header, print_row, run_command, seconds

import lidar_audit
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.poisoning.insertion import trigger_points
from lidar_audit.records.frame import spread
from lidar_audit.records.sample import Sample

WORK = ("detection", "a triggered copy", "training step")
FIRST_DETECTION = """
import os, sys, numpy, lidar_audit
detector = lidar_audit.load_detector("pointpillars", sys.argv[1], device="cpu")
detector.detect([numpy.load(sys.argv[2])["points"]])
os._exit(0)
"""


def save_frames(data, count, folder):
    frames = [f for f in lidar_audit.open_dataset(data, "val") if "Car" in f.objects.names]
    for index, frame in enumerate(spread(frames, count + 1)):
        cars = np.flatnonzero(frame.objects.names == "Car")
        trigger = trigger_points(RandomSphere(), frame, cars[0], 0)
        arrays = {"points": frame.points, "triggered": np.r_[frame.points, trigger]}
        np.savez(folder / f"frame-{index:04d}", boxes=frame.objects.boxes[cars], **arrays)


def ours(name, folder):
    """As `peer_side.model`, and the largest difference in the head's outputs."""
    changes = {"settings.head.min_score": peer_side.MIN_SCORE}
    model = lidar_audit.load_detector(name, folder / f"{name}.pth", changes, device="cpu")
    frames, steps, gaps = peer_side.saved_frames(folder), [], []
    pairs = [[seconds(model.detect, [f[key]]) for key in peer_side.SCANS] for f in frames]
    for (number, frame), key in product(enumerate(frames), peer_side.SCANS):
        with torch.inference_mode():
            features, head = model.features(Sample(frame[key])), model.head
            found = [features.project(conv) for conv in (head.classify, head.regress, head.orient)]
        wanted = np.load(folder / f"{key}-{number}.npy")
        gaps.append(np.abs(np.hstack(found) - wanted.reshape(len(wanted), -1).T).max())

    def step(frame):
        model.zero_grad()
        cars = np.full(len(frame["boxes"]), peer_side.CAR)
        losses = model.train().losses([Sample(frame["points"], frame["boxes"], cars)])
        (loss := sum(losses.terms.values())).backward()
        steps.append([loss.item(), peer_side.gradient_norm(model)])

    return [*np.median(pairs[1:], axis=0), median_seconds(step, frames)], steps, max(gaps)


def beside_peer(args, scratch):
    def output(*command):
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)

    def theirs(*arguments):
        return json.loads(output(args.peer, peer_side.__file__, *arguments).splitlines()[-1])

    def compared(work, peer, own):
        print_row(work, torch.get_num_threads(), peer, f"{own:.3f}", f"{peer / own:.1f}")

    def of_three(work):
        return statistics.median(work() for _ in range(3))

    save_frames(args.real, args.frames, scratch)
    print_header("Work", "Threads", "MMDetection3D (s)", "lidar-audit (s)", "Ratio")
    gaps = {}
    for name, threads in (("pointpillars", 2), ("pointpillars", 1), ("second", 1)):
        os.environ["OMP_NUM_THREADS"] = str(threads)
        torch.set_num_threads(threads)
        (peer, wanted), (own, steps, gap) = theirs("model", name, scratch), ours(name, scratch)
        for work, *times in zip(WORK, peer, own, strict=True):
            compared(f"`{name}`, {work}", *times)
        gaps[name] = gap, *np.abs(np.divide(steps, wanted) - 1).max(axis=0)
    first = sys.executable, "-c", FIRST_DETECTION, scratch / "pointpillars.pth"
    compared(
        "start to first detection",
        of_three(lambda: seconds(output, args.peer, peer_side.__file__, "start", scratch)),
        of_three(lambda: seconds(output, *first, scratch / "frame-0000.npz")),
    )
    if args.ap:
        own = of_three(lambda: run_command("evaluate", args.ap / "label_2", args.ap / "results")[0])
        compared("KITTI AP", theirs("average_precision", args.ap), own)
    print_header("Largest difference", "Outputs", "Loss, relative", "Gradient norm, relative")
    for name, values in gaps.items():
        print_row(f"`{name}`", *(f"{value:.1e}" for value in values))
