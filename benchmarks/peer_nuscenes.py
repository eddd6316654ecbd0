"""Compare the nuScenes reader with nuscenes-devkit, on a data set and on a made-up drive.

python benchmarks/peer_nuscenes.py NUSCENES --peer PEER/bin/python
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import lidar_audit

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from nuscenes_tables import write_drive

DEVKIT = """
import sys
import time
import numpy as np
import nuscenes.nuscenes
from nuscenes.eval.common.utils import quaternion_yaw
from nuscenes.utils.data_classes import LidarPointCloud

nuscenes.nuscenes.MapMask = lambda *args, **kwargs: None  # Maps play no part here.
root, version, out, *tokens = sys.argv[1:]
data, arrays = nuscenes.nuscenes.NuScenes(version, root, verbose=False), {}
started = time.perf_counter()
for token in tokens:
    sample = data.get("sample", token)
    cloud, _ = LidarPointCloud.from_file_multisweep(data, sample, "LIDAR_TOP", "LIDAR_TOP", 10)
    _, boxes, _ = data.get_sample_data(sample["data"]["LIDAR_TOP"])
    arrays[token] = cloud.points.T
    arrays[token + "-boxes"] = [[*b.center, *b.wlh, quaternion_yaw(b.orientation)] for b in boxes]
np.savez(out, seconds=time.perf_counter() - started, **arrays)
"""
MOST_FRAMES = 50


def compare(label: str, path: Path, peer: str, scratch: Path) -> None:
    ours = lidar_audit.open_dataset(path, format="nuscenes")
    ours[0]  # which compiles
    started = time.perf_counter()
    frames = [ours[k] for k in range(min(len(ours), MOST_FRAMES))]
    seconds = time.perf_counter() - started
    out = scratch / "devkit.npz"
    where = [ours.root, ours.tables.name, out]
    subprocess.run([peer, "-c", DEVKIT, *where, *(frame.id for frame in frames)], check=True)
    theirs, points, boxes = np.load(out), [], []
    for frame in frames:
        # The devkit keeps the sensor's axes: x right, y forward.
        right, forward, up, intensity = theirs[frame.id].T
        points.append(frame.points - np.column_stack([forward, -right, up, intensity / 255]))
        right, forward, up, width, length, height, yaw = (
            theirs[frame.id + "-boxes"].reshape(-1, 7).T
        )
        expected = np.column_stack([forward, -right, up, length, width, height, yaw - np.pi / 2])
        errors = frame.objects.boxes - expected
        errors[:, 6] = np.angle(np.exp(1j * errors[:, 6]))
        boxes.append(errors)
    points, boxes = np.concatenate(points), np.concatenate(boxes)
    print(
        f"{label}: {len(frames)} frames; {len(points):,} points within {np.abs(points).max():.1e}; "
        f"{len(boxes)} boxes within {np.abs(boxes).max():.1e}; "
        f"{seconds:.3f} s against the devkit's {theirs['seconds']:.3f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer", required=True, help="a Python that has nuscenes-devkit")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        compare(arguments.data.name, arguments.data, arguments.peer, scratch)
        drive = write_drive(scratch / "drive")
        compare("made-up drive", drive, arguments.peer, scratch)
        real = next(lidar_audit.open_dataset(arguments.data).root.rglob("*.pcd.bin"))
        for path in drive.rglob("*.pcd.bin"):
            shutil.copyfile(real, path)
        compare("made-up drive, each sweep a real scan", drive, arguments.peer, scratch)


if __name__ == "__main__":
    main()
