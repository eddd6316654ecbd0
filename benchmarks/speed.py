"""Time every feature on the CPU, with its peak memory, and beside MMDetection3D if it is given.

    python benchmarks/speed.py DATA REAL MODEL [--ap DIR] [--peer PYTHON] [--only PART...]

Run it twice on a fresh installation: the first run includes compiling.
"""

import argparse
import tempfile
from pathlib import Path

from beside_peer import beside_peer
from features import features
from full_size import full_size, trigger_step

PARTS = {part.__name__: part for part in (features, full_size, trigger_step, beside_peer)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a KITTI-layout set with train and val lists")
    parser.add_argument("real", type=Path, help="another, of real frames with their images")
    parser.add_argument("model", type=Path, help="a trained pointpillars-small")
    parser.add_argument("--ap", type=Path, help="a folder that holds label_2 and results")
    parser.add_argument("--peer", help="a Python with mmdet3d 1.4")
    parser.add_argument("--frames", type=int, default=20, help="of REAL, for each median")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    for name, part in PARTS.items():
        if name in args.only and (args.peer or part is not beside_peer):
            with tempfile.TemporaryDirectory() as scratch:
                part(args, Path(scratch))


if __name__ == "__main__":
    main()
