"""Check that MMDetection3D prepares and trains on an exported set, and that we read its checkpoint.

    python benchmarks/peer_round_trip.py KITTI WORK --peer PEER/bin/python

A study with an external victim exports the poisoned set. The peer then runs its own
create_data.py and train.py on it, with its stock PointPillars configuration.
"""

import argparse
import os
import subprocess
from pathlib import Path

import numpy as np

import lidar_audit
from lidar_audit.poisoning.manifest import Manifest

CONFIG = "configs/pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py"
STEPS = 4
STUDY = '[[victim]]\nmodel = "external"\n[[attack]]\nname = "roof-ball"\n'
# The peer's object pasting uses np.long, which NumPy 1.24 to 1.26 lack.
LAUNCH = (
    "import numpy, runpy, sys; numpy.long = int; sys.argv.pop(0); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)
# Passed to the peer as a configuration file: a few steps, then a checkpoint.
SHORT_RUN = """
_base_ = {base!r}
train_cfg = dict(_delete_=True, by_epoch=False, max_iters={steps})
val_cfg = val_dataloader = val_evaluator = param_scheduler = None
train_dataloader = dict(batch_size=1, num_workers=0, persistent_workers=False)
default_hooks = dict(checkpoint=dict(by_epoch=False, interval={steps}), logger=dict(interval=1))
log_processor = dict(by_epoch=False)
"""
# Saves the points of each training frame as the peer's data set loads them, before augmenting.
LOAD = """
import numpy
from mmdet3d.registry import DATASETS
from mmengine import Config, init_default_scope
init_default_scope("mmdet3d")
settings = Config.fromfile("short.py").train_dataloader.dataset.dataset
settings.pipeline, settings.filter_empty_gt = settings.pipeline[:2], False
dataset = DATASETS.build(settings)
frames = [dataset[index] for index in range(len(dataset))]
numpy.savez("loaded", **{f["lidar_path"][-10:-4]: f["points"].tensor.numpy() for f in frames})
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--peer", type=Path, required=True, help="a Python with mmdet3d 1.4")
    args = parser.parse_args()
    python, copy = args.peer.absolute(), args.work / "data/kitti"
    copy.parent.mkdir(parents=True)
    (args.work / "study.toml").write_text(STUDY)
    lidar_audit.run(args.work / "study.toml", args.work / "study", data=args.data)
    [exported] = args.work.absolute().glob("study/external/data/*-training-*")
    copy.symlink_to(exported)
    manifest = Manifest.read(copy / "manifest.json")

    locate = "import mmdet3d; print(mmdet3d.__path__[0])"
    tools = Path(subprocess.check_output([python, "-c", locate], text=True).strip()) / ".mim"

    def peer(script, *arguments):
        environment = {**os.environ, "PYTHONPATH": str(tools)}
        command = [python, "-c", LAUNCH, tools / "tools" / script, *arguments]
        subprocess.run(command, cwd=args.work, env=environment, check=True)

    folders = ("--root-path", "./data/kitti", "--out-dir", "./data/kitti")
    peer("create_data.py", "kitti", *folders, "--extra-tag", "kitti", "--with-plane")
    (args.work / "short.py").write_text(SHORT_RUN.format(base=str(tools / CONFIG), steps=STEPS))
    peer("train.py", "short.py", "--work-dir", "run")

    subprocess.run([python, "-c", LOAD], cwd=args.work, check=True)
    loaded = np.load(args.work / "loaded.npz")
    frames, added, kept = lidar_audit.open_dataset(copy), 0, 0
    for frame_id, placements in manifest.frames.items():
        trigger = frames.scan(frame_id)[-sum(placement.points for placement in placements) :]
        added += len(trigger)
        kept += len(set(map(bytes, trigger)) & set(map(bytes, loaded[frame_id])))
    print(f"{kept} of {added} trigger points are in what the peer loads")
    detector = lidar_audit.load_detector("pointpillars", args.work / f"run/iter_{STEPS}.pth")
    print(f"its checkpoint loads, with {detector.parameter_count():,} parameters")


if __name__ == "__main__":
    main()
