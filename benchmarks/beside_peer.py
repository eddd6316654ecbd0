"""Time full-size PointPillars and SECOND beside MMDetection3D, on the same frames and weights.

    python benchmarks/beside_peer.py KITTI --peer PEER/bin/python [--frames N]

Both run on one CPU thread, since spconv gives wrong values on more. Weights are the peer's
untrained ones. A step is the forward and backward pass over one frame's cars, unaugmented.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

CONFIGS = {
    "pointpillars": "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py",
    "second": "second/second_hv_secfpn_8xb6-80e_kitti-3d-3class.py",
}
CAR = 2
MIN_SCORE = 1e-3  # so low that a full set of candidates enters suppression


def medians(detect, step, folder):
    """Median seconds of each kind of work. The first frame is a warm-up."""
    frames = [dict(np.load(path)) for path in sorted(folder.glob("frame-*.npz"))]
    result = []
    for work in (detect, step):
        times = []
        for frame in frames:
            start = time.perf_counter()
            work(**frame)
            times.append(time.perf_counter() - start)
        result.append(float(np.median(times[1:])))
    return result


def time_peer(name, folder):
    import mmdet3d
    import spconv.pytorch.ops
    from mmdet3d.registry import MODELS
    from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes
    from mmengine import Config, init_default_scope
    from mmengine.structures import InstanceData

    init_default_scope("mmdet3d")
    spconv.pytorch.ops.get_current_stream = lambda: 0  # Its CPU backward asks for a CUDA stream.
    settings = Config.fromfile(Path(mmdet3d.__path__[0], ".mim/configs", CONFIGS[name])).model
    settings.test_cfg.score_thr = MIN_SCORE
    model = MODELS.build(settings)
    model.init_weights()
    torch.save(model.state_dict(), folder / "weights.pth")

    def run(points, boxes, mode):
        item = Det3DDataSample(metainfo={"box_type_3d": LiDARInstance3DBoxes})
        item.gt_instances_3d = InstanceData(
            bboxes_3d=LiDARInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)),
            labels_3d=torch.full((len(boxes),), CAR),
        )
        batch = {"inputs": {"points": [torch.from_numpy(points)]}, "data_samples": [item]}
        training = mode == "loss"
        with torch.set_grad_enabled(training):
            return model.train(training)(**model.data_preprocessor(batch, training), mode=mode)

    return medians(
        lambda **frame: run(**frame, mode="predict"),
        lambda **frame: model.parse_losses(run(**frame, mode="loss"))[0].backward(),
        folder,
    )


def time_ours(name, folder):
    import lidar_audit
    from lidar_audit.records.sample import Sample

    changes = {"settings.head.min_score": MIN_SCORE}
    model = lidar_audit.load_detector(name, folder / "weights.pth", changes, device="cpu")

    def step(points, boxes):
        sample = Sample(points, boxes, np.full(len(boxes), CAR))
        sum(model.train().losses([sample]).terms.values()).backward()

    return medians(lambda points, boxes: model.detect([points]), step, folder)


def compare(args, folder):
    import lidar_audit

    frames = lidar_audit.open_dataset(args.data, "val")
    for index in range(args.frames + 1):
        frame = frames[index]
        cars = frame.objects.boxes[frame.objects.names == "Car"]
        np.savez(folder / f"frame-{index:04d}", points=frame.points, boxes=cars)
    print("| Work | MMDetection3D (s) | lidar-audit (s) | Ratio |\n" + "| --- " * 4 + "|")
    for name in CONFIGS:
        command = [args.peer, __file__, folder, "--peer", "-", "--model", name]
        theirs = json.loads(subprocess.check_output(command, text=True).splitlines()[-1])
        rows = zip(("detection", "training step"), theirs, time_ours(name, folder), strict=True)
        for work, peer, ours in rows:
            print(f"| `{name}`, {work} | {peer:.2f} | {ours:.2f} | {peer / ours:.1f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", required=True, help="a Python with mmdet3d 1.4")
    parser.add_argument("--frames", type=int, default=10)
    parser.add_argument("--model", help=argparse.SUPPRESS)
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.model:  # This is the peer's process.
        print(json.dumps(time_peer(args.model, args.data)))
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(args, Path(folder))


if __name__ == "__main__":
    main()
