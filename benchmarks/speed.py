"""Time each feature through the command line and the Python API, on a small and a large input.

    python benchmarks/speed.py KITTI LABELS RESULTS [--model FILE] [--only TEXT]

KITTI is a data set. LABELS and RESULTS are folders for `evaluate`. FILE is a trained
`pointpillars-small`. Each figure is the quicker of two runs, so compiling is left out.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import lidar_audit

SMALL = "pointpillars-small"


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def command(*arguments):
    line = [sys.executable, "-m", "lidar_audit", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True)
    if done.returncode and not (arguments[0] == "scan" and done.returncode in (1, 3)):
        raise SystemExit(done.stderr.decode())


def commands(args, out):
    """Rows of a name, a command line and the same work through the API."""
    val, train = (lidar_audit.open_dataset(args.data, split) for split in ("val", "train"))
    for frames in (28, 1400):
        yield (
            f"simulate, {frames} frames",
            ("simulate", out, "--frames", frames),
            lambda frames=frames: lidar_audit.simulate(out, frames),
        )
    yield (
        f"inspect, {len(train)} frames",
        ("inspect", args.data, "--split", "train"),
        lambda: lidar_audit.inspect(train),
    )
    yield (
        f"poison, {len(train) + len(val)} frames",
        ("poison", args.data, out, "--attack", "roof-ball"),
        lambda: lidar_audit.poison(train, out, "roof-ball"),
    )
    yield (
        f"evaluate, {len(list(args.results.iterdir()))} frames",
        ("evaluate", args.labels, args.results),
        lambda: lidar_audit.evaluate(args.labels, args.results),
    )
    for frames in (val, train):
        yield (
            f"scan, {len(frames)} frames",
            ("scan", args.data, "--split", frames.split),
            lambda frames=frames: lidar_audit.scan(frames),
        )
    if args.model:
        yield (
            f"probe, {SMALL}",
            ("probe", args.data, "--model", SMALL, "--weights", args.model),
            lambda: lidar_audit.probe(val, lidar_audit.load_detector(SMALL, args.model)),
        )
        yield (
            f"detect, {SMALL}, {len(val)} frames",
            ("detect", args.data, "--model", SMALL, "--weights", args.model, "--out", out),
            lambda: lidar_audit.detect(val, lidar_audit.load_detector(SMALL, args.model), out),
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "labels", "results", "--model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default="", help="the start of the rows to run")
    args = parser.parse_args()
    print("| Work | Command (s) | API (s) |\n| --- | --- | --- |")
    print(f"| --help | {min(seconds(command, '--help') for _ in range(2)):.2f} | |")
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "out"

        def best(*work):
            times = []
            for _ in range(2):
                shutil.rmtree(out, ignore_errors=True)
                times.append(seconds(*work))
            return min(times)

        for name, line, call in commands(args, out):
            if name.startswith(args.only):
                print(f"| {name} | {best(command, *line):.2f} | {best(call):.2f} |", flush=True)


if __name__ == "__main__":
    main()
