"""Each feature through the command line and the Python API, on a small and a large input."""

import shutil
from functools import partial

import numpy as np
from measuring import print_header, print_row, run_command, seconds

import lidar_audit
from lidar_audit.data.scans import write_scan

SMALL = "pointpillars-small"


def with_short_splits(data, folder):
    """The same frames, with a tenth of each split."""
    (folder / "ImageSets").mkdir(parents=True)
    (folder / "training").symlink_to((data / "training").absolute())
    for split in ("train", "val"):
        ids = lidar_audit.open_dataset(data, split).ids[::10]
        (folder / f"ImageSets/{split}.txt").write_text("\n".join(ids))
    return folder


def with_dense_scans(data, folder):
    """Ten copies of each point, 2 cm apart."""
    shutil.copytree(data / "ImageSets", folder / "ImageSets")
    (folder / "training/velodyne").mkdir(parents=True)
    for part in ("calib", "label_2"):
        (folder / "training" / part).symlink_to((data / "training" / part).absolute())
    rng = np.random.default_rng(0)
    for split in ("train", "val"):
        for frame in lidar_audit.open_dataset(data, split):
            points = frame.points.repeat(10, axis=0)
            points[:, :3] += rng.normal(0, 0.02, (len(points), 3))
            write_scan(folder / f"training/velodyne/{frame.id}.bin", points)
    return folder


def on_data(data, model, out):
    """Rows of a name, a command line and the same work through the API."""
    val, train = (lidar_audit.open_dataset(data, split) for split in ("val", "train"))
    detector = partial(lidar_audit.load_detector, SMALL, model)
    weights, steps = ("--model", SMALL, "--weights", model), {"training.steps": 100}
    yield "inspect", ("inspect", data, "--split", "train"), lambda: lidar_audit.inspect(train)
    yield "scan", ("scan", data, "--split", "train"), lambda: lidar_audit.scan(train)
    yield (
        "detect",
        ("detect", data, *weights, "--out", out),
        lambda: lidar_audit.detect(val, detector(), out),
    )
    yield "probe", ("probe", data, *weights), lambda: lidar_audit.probe(val, detector())
    yield (
        "train",
        ("train", data, "--model", SMALL, "--out", out / "m", "--set", "training.steps=100"),
        lambda: lidar_audit.train(train, SMALL, out / "m", steps),
    )


def on_their_own(args, out):
    yield "materials", ("materials",), lidar_audit.materials
    for frames in (140, 1400):
        line = "simulate", out, "--frames", frames
        yield f"simulate, {frames:,} frames", line, partial(lidar_audit.simulate, out, frames)
    yield (
        "poison",
        ("poison", args.data, out, "--attack", "roof-ball"),
        partial(lidar_audit.poison, args.data, out, "roof-ball"),
    )
    if args.ap:
        folders = args.ap / "label_2", args.ap / "results"
        yield "evaluate", ("evaluate", *folders), partial(lidar_audit.evaluate, *folders)


def features(args, scratch):
    out, few = scratch / "out", with_short_splits(args.data, scratch / "few")
    inputs = {"small": few, "10 x frames": args.data, "10 x points": scratch / "dense"}
    with_dense_scans(few, scratch / "dense")

    def measured(name, line, call):
        shutil.rmtree(out, ignore_errors=True)
        api = seconds(call)
        shutil.rmtree(out, ignore_errors=True)
        elapsed, peak = run_command(*line)
        print_row(name, elapsed, api, peak)

    for _, _, call in on_data(few, args.model, out):  # to compile
        shutil.rmtree(out, ignore_errors=True)
        call()
    print_header("Work", "Command (s)", "API (s)", "Peak memory (GB)")
    elapsed, peak = run_command("--help")
    print_row("--help", elapsed, "", peak)
    for row in on_their_own(args, out):
        measured(*row)
    for rows in zip(*(on_data(data, args.model, out) for data in inputs.values()), strict=True):
        for size, (name, line, call) in zip(inputs, rows, strict=True):
            measured(f"{name}, {size}", line, call)
