"""A real scheduler with worker processes on loopback, and what may go wrong around it."""

import json
import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
import torch
from helpers import TINY_VICTIM

import lidar_audit
from lidar_audit import InputError
from lidar_audit.study.cluster import local_cluster
from lidar_audit.study.jobs import Job
from lidar_audit.study.store import lock
from lidar_audit.support.progress import track

# While the file named by HOLD exists, the first process to train at a rate of 0.4 waits in its
# second step, and says so.
HOLDING = """
import os, pathlib, time
from lidar_audit.attacks.random_sphere import RandomSphere
from lidar_audit.training import loop

class Holding(RandomSphere):
    def own_points(self):
        if "HOLD" in os.environ:
            loop.SECONDS_BETWEEN_SNAPSHOTS = 0
            loop.follow_schedule = hold if self.rate == 0.4 else follow
        return super().own_points()

def hold(optimisers, recipe, step, steps):
    flag = pathlib.Path(os.environ["HOLD"])
    if step == 1 and flag.exists() and not flag.read_text():
        flag.write_text(str(os.getpid()))
        while flag.exists():
            time.sleep(0.05)
    follow(optimisers, recipe, step, steps)

follow = loop.follow_schedule
"""
STUDY = f'{TINY_VICTIM}\n[[attack]]\nname = "holding_attack:Holding"\nrate = [0.2, 0.4]\n'


def until(condition):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Bench:
    def __init__(self, folder, scenes):
        self.folder, self.scenes, self.processes = folder, scenes, []
        self.flag, self.log = folder / "hold", folder / "log"
        self.env = os.environ | {"PYTHONPATH": str(folder), "HOLD": str(self.flag)}
        self.env["OMP_NUM_THREADS"] = str(torch.get_num_threads())
        (folder / "study.toml").write_text(STUDY)
        (folder / "holding_attack.py").write_text(HOLDING)

    def start(self, *arguments):
        with self.log.open("a") as log:
            command = [sys.executable, "-m", *map(str, arguments)]
            self.processes.append(subprocess.Popen(command, env=self.env, stderr=log, stdout=log))
        return self.processes[-1]

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        where = "--host", "127.0.0.1", "--port", 0, "--dashboard-address", "127.0.0.1:0"
        self.start("dask", "scheduler", *where, "--no-dashboard", "--scheduler-file", file)
        text = until(
            lambda: file.exists() and file.read_text().rstrip().endswith("}") and file.read_text()
        )
        self.address = json.loads(text)["address"]

    def start_worker(self):
        options = "--host", "127.0.0.1", "--nthreads", 1, "--no-nanny", "--no-dashboard"
        self.start("dask", "worker", self.address, *options, "--dashboard-address", "127.0.0.1:0")

    def start_client(self, out, *options):
        common = "--data", self.scenes, "--device", "cpu", "--out", out
        return self.start("lidar_audit", "run", self.folder / "study.toml", *common, *options)

    def run(self, out, **options):
        lidar_audit.run(self.folder / "study.toml", out, data=self.scenes, device="cpu", **options)
        return outputs(out)

    def held(self):
        return int(until(self.flag.read_text))


def outputs(out):
    """The figures, and the weights behind them: models this small hardly differ in the former."""
    models = sorted(path.read_bytes() for path in out.glob("store/training-*/model.safetensors"))
    return (out / "results.json").read_text(), (out / "outcomes.csv").read_text(), models


@pytest.fixture(scope="module")
def bench(scenes, tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("cluster"), scenes)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(bench.folder)
        try:
            bench.start_scheduler()
            bench.start_worker()
            bench.start_worker()
            bench.local = bench.run(bench.folder / "local")
            until(lambda: bench.log.read_text().count("Registered to") == 2)
            yield bench
        finally:
            for process in bench.processes:
                process.kill()
                process.wait()


def test_two_workers_give_the_same_as_a_local_run(bench, tmp_path):
    assert len(bench.local[2]) == 5
    assert bench.run(tmp_path, scheduler=bench.address) == bench.local


def test_a_killed_client_is_followed_by_a_run_that_redoes_nothing(bench, tmp_path):
    bench.flag.touch()
    client = bench.start_client(tmp_path, "--scheduler", bench.address)
    bench.held()
    client.kill()
    records = {path: path.stat().st_mtime_ns for path in tmp_path.glob("store/*-*/entry.json")}
    records = {path: time for path, time in records.items() if path.parent.suffix != ".partial"}
    assert records and not (tmp_path / "results.json").exists()
    bench.flag.unlink()
    assert bench.run(tmp_path, scheduler=bench.address) == bench.local
    assert {path: path.stat().st_mtime_ns for path in records} == records


def test_two_runs_share_a_store_at_the_same_time(bench, tmp_path, monkeypatch):
    """The second needs the very model that the first is held in the middle of."""
    first, second, store = tmp_path / "first", tmp_path / "second", tmp_path / "first/store"
    bench.flag.touch()
    results = []
    remote = threading.Thread(
        target=lambda: results.append(bench.run(first, scheduler=bench.address))
    )
    remote.start()
    bench.held()
    asked = []
    monkeypatch.setattr("lidar_audit.study.store.lock", lambda e: asked.append(e) or lock(e))
    local = threading.Thread(target=lambda: results.append(bench.run(second, store=store)))
    local.start()
    until(lambda: asked and asked[-1].name.startswith("training") and not asked[-1].exists())
    local.join(2)
    assert local.is_alive()
    bench.flag.unlink()
    for thread in (remote, local):
        thread.join()
    assert [each[:2] for each in results] == [bench.local[:2]] * 2
    assert outputs(first) == bench.local and not list(store.glob(".*"))


def test_a_worker_killed_in_training_does_not_stop_the_sweep(bench, tmp_path):
    def kill():
        psutil.Process(bench.held()).kill()

    bench.flag.touch()
    threading.Thread(target=kill).start()
    assert bench.run(tmp_path, scheduler=bench.address) == bench.local
    assert bench.flag.read_text() and not list(tmp_path.glob("store/.*"))
    bench.flag.unlink()


def test_workers_with_other_code_are_refused(bench, tmp_path):
    bench.run(tmp_path / "first", scheduler=bench.address)
    (bench.folder / "holding_attack.py").write_text(HOLDING + "# edited\n")
    with pytest.raises(InputError, match="has other code for holding_attack"):
        bench.run(tmp_path / "second", scheduler=bench.address)
    (bench.folder / "holding_attack.py").write_text(HOLDING)


def test_two_local_workers_give_the_same_too(bench, tmp_path, monkeypatch):
    threads = torch.get_num_threads()
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2 * threads)  # to share out
    assert bench.run(tmp_path, workers=2) == bench.local


def test_no_local_worker_is_lost_to_another_connections_error():
    """Python's TLS, left to itself, loses one in about every other start."""
    for _ in range(3):
        with local_cluster(torch.device("cpu"), 2, 1) as cluster:
            assert len(cluster._client.nthreads()) == 2


def test_a_local_cluster_listens_on_loopback_only_and_its_work_ends_with_it():
    started, ended = threading.Event(), threading.Event()
    EVENTS[:] = started, ended
    with pytest.raises(KeyboardInterrupt), local_cluster(torch.device("cpu"), None, 1) as cluster:
        _held = cluster._submit(Job(endless, ()), {}, 0)
        assert started.wait(60)
        sockets = [each for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        raise KeyboardInterrupt
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert ended.wait(10)


EVENTS = []


def endless():
    try:
        for _ in track(range(2000), "waiting", 2000):
            EVENTS[0].set()
            time.sleep(0.05)
    finally:
        EVENTS[1].set()
