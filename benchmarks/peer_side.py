"""MMDetection3D's half of `beside_peer`. It runs in the peer's Python, and prints JSON."""

import json
import os
import sys
import types
from pathlib import Path

import numpy as np
import torch
from measuring import median_seconds, seconds

CONFIGS = {
    "pointpillars": "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-3class.py",
    "second": "second/second_hv_secfpn_8xb6-80e_kitti-3d-3class.py",
}
SCANS = ("points", "triggered")
CAR = 2
MIN_SCORE = 1e-3  # so low that a full set of candidates enters suppression


def config(name):
    import mmdet3d

    return str(Path(mmdet3d.__path__[0], ".mim/configs", CONFIGS[name]))


def saved_frames(folder):
    return [dict(np.load(path)) for path in sorted(Path(folder).glob("frame-*.npz"))]


def model(name, folder):
    """Seconds of detection, of detection with a trigger, and of a step; and what `step` gave.

    The head's outputs are left in `folder`.
    """
    import spconv.pytorch.ops
    from mmdet3d.registry import MODELS
    from mmdet3d.structures import Det3DDataSample, LiDARInstance3DBoxes
    from mmengine import Config, init_default_scope
    from mmengine.structures import InstanceData

    init_default_scope("mmdet3d")
    spconv.pytorch.ops.get_current_stream = lambda: 0  # Its CPU backward asks for a CUDA stream.
    settings = Config.fromfile(config(name)).model
    settings.test_cfg.score_thr = MIN_SCORE
    torch.manual_seed(0)
    network, frames, steps = MODELS.build(settings), saved_frames(folder), []
    network.init_weights()

    def run(points, boxes, mode):
        item = Det3DDataSample(metainfo={"box_type_3d": LiDARInstance3DBoxes})
        item.gt_instances_3d = InstanceData(
            bboxes_3d=LiDARInstance3DBoxes(boxes, origin=(0.5, 0.5, 0.5)),
            labels_3d=torch.full((len(boxes),), CAR),
        )
        batch = {"inputs": {"points": [torch.from_numpy(points)]}, "data_samples": [item]}
        training = mode == "loss"
        with torch.set_grad_enabled(training):
            return network.train(training)(**network.data_preprocessor(batch, training), mode=mode)

    def step(frame):
        network.zero_grad()
        loss = network.parse_losses(run(frame["points"], frame["boxes"], "loss"))[0]
        loss.backward()
        steps.append([loss.item(), gradient_norm(network)])

    def detection(number, key):
        elapsed = seconds(run, frames[number][key], frames[number]["boxes"], "predict")
        np.save(Path(folder, f"{key}-{number}"), torch.cat([o[0][0] for o in last["outputs"]]))
        return elapsed

    # With untrained statistics, the outputs would hardly depend on the scan.
    for norm in network.modules():
        if isinstance(norm, torch.nn.modules.batchnorm._BatchNorm):
            norm.momentum = 1
    run(frames[0]["points"], frames[0]["boxes"], "loss")
    torch.save(network.state_dict(), Path(folder, f"{name}.pth"))
    last = {}
    network.bbox_head.register_forward_hook(lambda *call: last.update(outputs=call[2]))
    times = [[detection(number, key) for key in SCANS] for number in range(len(frames))]
    return [*np.median(times[1:], axis=0), median_seconds(step, frames)], steps


def gradient_norm(network):
    return sum(p.grad.square().sum().item() for p in network.parameters()) ** 0.5


def start(folder):
    from mmdet3d.apis import inference_detector, init_model

    network = init_model(config("pointpillars"), device="cpu")
    network.load_state_dict(torch.load(Path(folder, "pointpillars.pth")))
    inference_detector(network, np.load(Path(folder, "frame-0000.npz"))["points"])
    os._exit(0)  # Shutting down is not part of the start.


def average_precision(folder):
    """Seconds of scoring alone, once compiled. Its CUDA overlap gives way to mmcv's on the CPU."""
    from mmcv.ops import box_iou_rotated

    def overlaps(first, second, criterion=-1):
        first, second = (torch.tensor(b * [1, 1, 1, 1, -1]).float() for b in (first, second))
        if criterion == -1:
            return box_iou_rotated(first, second).numpy()
        return (box_iou_rotated(first, second, "iof") * first[:, 2:4].prod(1, True)).numpy()

    module = "mmdet3d.evaluation.functional.kitti_utils.rotate_iou"
    sys.modules[module] = types.SimpleNamespace(rotate_iou_gpu_eval=overlaps)
    from mmdet3d.evaluation.functional.kitti_utils import kitti_eval

    def read(path):
        rows = [line.split() for line in path.read_text().splitlines() if line.strip()]
        values = np.array([[*row[1:], 0][:15] for row in rows], float).reshape(-1, 15)
        columns = {"truncated": 0, "occluded": 1, "alpha": 2, "rotation_y": 13, "score": 14}
        columns |= {"bbox": [3, 4, 5, 6], "dimensions": [9, 7, 8], "location": [10, 11, 12]}
        names = np.array([row[0] for row in rows], str)
        return {key: values[:, column] for key, column in columns.items()} | {"name": names}

    paths = sorted(Path(folder, "results").glob("*.txt"))
    found, truth = map(read, paths), (read(Path(folder, "label_2", p.name)) for p in paths)
    truth, found, classes = list(truth), list(found), ["Pedestrian", "Cyclist", "Car"]
    kitti_eval(truth[:400], found[:400], classes, ["bbox", "bev", "3d"])
    return seconds(kitti_eval, truth, found, classes, ["bbox", "bev", "3d"])


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
