"""Running jobs on Dask: on this machine, or behind a scheduler of the user's."""

import logging
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import cloudpickle
import dask.config
import torch
from dask.system import CPU_COUNT
from distributed import Client, Future, LocalCluster, Status, as_completed, get_worker

from lidar_audit.study.fingerprint import source_digest
from lidar_audit.study.jobs import Job
from lidar_audit.study.tls import LocalSecurity
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import log, stopping_when

_LOOPBACK = "127.0.0.1"
_LOCAL_CONFIG = {
    "distributed.worker.daemon": False,  # Training starts processes of its own.
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # A laptop may sleep.
}
_ONE_AT_A_TIME = threading.Lock()  # PyTorch's generator and thread count belong to the process.


@dataclass(frozen=True)
class _Setting:
    """What a worker sets up before each job."""

    threads: int
    gpus_each: int = 0  # where local workers share out the GPUs
    sources: tuple[tuple[str, str], ...] = ()  # modules and the client's digests of them


class Cluster:
    def __init__(self, client: Client, setting: _Setting, in_process: bool) -> None:
        self._client, self._setting, self._in_process = client, setting, in_process

    def call[T](self, work: Callable[..., T], *arguments: Any) -> T:
        return self._submit(Job(work, arguments), {}, 0).result()

    def run(self, jobs: Sequence[Job], wanted: Collection[Job]) -> Iterator[dict[Job, Any]]:
        """Batches of the wanted jobs' results or errors, as they come. Earlier jobs go first."""
        futures: dict[Job, Future[Any]] = {}
        for rank, job in enumerate(jobs):
            futures[job] = self._submit(job, futures, -rank)
        by_key = {future.key: job for job, future in futures.items()}
        ended = as_completed(futures.values(), loop=self._client.loop)
        futures.clear()  # Workers then forget a result once nothing needs it.
        for batch in ended.batches():
            results = {}
            for future in batch:
                job = by_key[future.key]
                if job in wanted:
                    results[job] = _outcome(future)
                if job.stage and future.status == "finished" and not self._in_process:
                    log.info("%s: done", job.stage.title)
            if results:
                yield results

    def _submit(self, job: Job, futures: dict[Job, Future[Any]], priority: int) -> Future[Any]:
        # As bytes, so that the scheduler need not import the user's plug-ins.
        call = cloudpickle.dumps(job.call())
        needs = ([futures[each] for each in part] for part in (job.inputs, job.after))
        key = f"{job.work.__name__.strip('_')}-{uuid.uuid4().hex}"
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}):
            return self._client.submit(
                _perform, self._setting, call, *needs, key=key, priority=priority
            )


def _outcome(future: Future[Any]) -> Any:
    try:
        return future.result()
    except Exception as error:  # the job's own, or Dask's if it lost its workers or scheduler
        return error


@contextmanager
def local_cluster(device: torch.device, workers: int | None, gpus_each: int) -> Iterator[Cluster]:
    """One worker for each GPU, or one in all. A single worker is a thread of this process."""
    shared_out = device.type == "cuda" and device.index is None
    workers = workers or (max(torch.cuda.device_count() // gpus_each, 1) if shared_out else 1)
    setting = _Setting(max(torch.get_num_threads() // workers, 1), gpus_each * shared_out)
    # Dask serves its health pages even with no dashboard, by default on every interface.
    hidden = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_LOCAL_CONFIG))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=workers > 1,
            host=_LOOPBACK,
            security=LocalSecurity.temporary(),
            memory_limit=0,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs=hidden,
        )
        stack.enter_context(cluster)
        client = stack.enter_context(
            Client(cluster, security=cluster.security, set_as_default=False)
        )
        yield Cluster(client, setting, workers == 1)


@contextmanager
def remote_cluster(address: str, modules: Collection[str]) -> Iterator[Cluster]:
    """Its workers must run the same source of `modules` as this process has."""
    sources = tuple((module, source_digest(module)) for module in sorted(modules))
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"scheduler {address}: {error}") from None
    with client:
        if not client.nthreads():
            log.info("waiting for a worker")
        yield Cluster(client, _Setting(torch.get_num_threads(), 0, sources), False)


def _perform(setting: _Setting, call: bytes, inputs: list[Any], _: list[Any]) -> Any:
    worker = get_worker()
    for module, digest in setting.sources:
        if _loaded_digest(module) != digest:
            raise InputError(
                f"the worker {worker.address} has other code for {module}; install the same "
                "version everywhere, and restart the workers"
            )
    with _ONE_AT_A_TIME, stopping_when(lambda: worker.status in (Status.closing, Status.closed)):
        # The thread count decides how sums are rounded, so the client's is used where it fits.
        torch.set_num_threads(min(setting.threads, CPU_COUNT))
        if setting.gpus_each:
            torch.cuda.set_device(int(worker.name) * setting.gpus_each % torch.cuda.device_count())
        return cloudpickle.loads(call)(*inputs)


@cache
def _loaded_digest(module: str) -> str:
    """As first seen: a later edit does not reach a module that this process has imported."""
    return source_digest(module)
