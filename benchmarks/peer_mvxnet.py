"""Compare MVX-Net's image branch and fusion layer with MMDetection3D's, on one real frame.

    python benchmarks/peer_mvxnet.py KITTI FRAME --peer PEER/bin/python

The peer makes random weights, resizes the image and runs its own modules. We load its weights.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

CONFIG = ".mim/configs/mvxnet/mvxnet_fpn_dv_second_secfpn_8xb2-80e_kitti-3d-3class.py"


@torch.no_grad()
def run_peer(folder):
    import mmcv
    import mmdet3d
    from mmdet3d.registry import MODELS
    from mmengine import Config
    from mmengine.registry import init_default_scope

    init_default_scope("mmdet3d")
    torch.manual_seed(0)
    model = MODELS.build(Config.fromfile(Path(mmdet3d.__path__[0]) / CONFIG).model).eval()
    for name, tensor in model.state_dict().items():
        if name.endswith(("running_var", "bn1.weight", "bn2.weight", "bn3.weight")):
            tensor.uniform_(0.5, 1)
        elif name.endswith(("running_mean", "bias")):
            tensor.uniform_(-0.1, 0.1)
    torch.save({"state_dict": model.state_dict()}, folder / "weights.pth")

    given = np.load(folder / "given.npz")
    original = mmcv.imread(str(given["image"]))
    image = mmcv.imrescale(original, (1280, 384))
    padded = model.data_preprocessor.preprocess_img(torch.from_numpy(image).permute(2, 0, 1))
    padded = torch.from_numpy(mmcv.impad_to_multiple(padded.permute(1, 2, 0).numpy(), 32))
    padded = padded.permute(2, 0, 1)[None]
    meta = {
        "lidar2img": given["projection"],
        "scale_factor": np.divide(image.shape[1::-1], original.shape[1::-1]),
        "img_shape": image.shape[:2],
    }
    levels = model.extract_img_feat(padded, [meta])
    points, rows = torch.from_numpy(given["points"]), torch.from_numpy(given["rows"])
    fused = model.pts_voxel_encoder.fusion_layer(levels, [points], rows, [meta])
    np.savez(folder / "peer.npz", *levels, image=padded, fused=fused)


@torch.no_grad()
def compare(args, folder):
    import lidar_audit
    from lidar_audit.detectors.layers.fusion import make_views
    from lidar_audit.records.sample import Picture

    frames = lidar_audit.open_dataset(args.data)
    frame = frames[frames.ids.index(args.frame)]
    picture = Picture.of(frame.camera)
    rows = np.random.default_rng(0).random((len(frame.points), 64), np.float32)
    given = {"image": str(picture.path), "projection": picture.projection, "rows": rows}
    np.savez(folder / "given.npz", points=frame.points, **given)
    subprocess.run([args.peer, __file__, folder, "-", "--peer", "-"], check=True)

    peer = np.load(folder / "peer.npz")
    model = lidar_audit.load_detector("mvxnet", folder / "weights.pth", device="cpu")
    views = make_views([picture], [frame.points], model.image_size, model.device)
    # The two resizers round differently, so the networks are compared on the peer's pixels.
    levels = model.image(torch.from_numpy(peer["image"]))
    ours = {f"arr_{k}": level for k, level in enumerate(levels)}
    ours |= {"image": views.images, "fused": model.fusion(levels, views.places, torch.tensor(rows))}
    for name, value in ours.items():
        error, size = np.abs(value.numpy() - peer[name]).max(), np.abs(peer[name]).max()
        print(
            f"{name.replace('arr_', 'level ')}: off by at most {error:.1e}, in values to {size:.1f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("frame")
    parser.add_argument("--peer", required=True, help="a Python with mmdet3d 1.4")
    args = parser.parse_args()
    if args.peer == "-":  # This is the peer's process.
        run_peer(args.data)
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(args, Path(folder))


if __name__ == "__main__":
    main()
