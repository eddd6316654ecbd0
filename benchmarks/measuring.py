"""What the speed benchmarks share. The peer's Python 3.10 imports this too."""

import statistics
import subprocess
import sys
import time
from pathlib import Path


def seconds(work, *arguments):
    start = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - start


def median_seconds(work, items):
    """The first item is a warm-up."""
    return statistics.median([seconds(work, item) for item in items][1:])


def peak_gigabytes():
    """Of this process, on Linux. Unlike `getrusage`, it leaves out the parent's."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e6


def run_command(*arguments):
    """Seconds and peak gigabytes of `lidar-audit` with these arguments."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, __file__, *map(str, arguments)], capture_output=True)
    elapsed, errors = time.perf_counter() - start, done.stderr.decode()
    if done.returncode and not (arguments[0] == "scan" and done.returncode in (1, 3)):
        raise SystemExit(errors)
    return elapsed, float(errors.split()[-1])


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def print_row(*cells):
    shown = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("|", " | ".join(shown), "|", flush=True)


if __name__ == "__main__":
    from lidar_audit.cli import app

    try:
        app()
    finally:
        print(peak_gigabytes(), file=sys.stderr)
