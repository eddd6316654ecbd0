"""One training run across several processes of one machine, by PyTorch's data parallelism."""

import logging
import multiprocessing
import os
import socket
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle
import torch
from torch import distributed, nn
from torch.multiprocessing.spawn import ProcessException, start_processes

from lidar_audit.detectors.base import Detector, Losses
from lidar_audit.records.sample import Sample
from lidar_audit.support.errors import InputError, TrainingDivergedError
from lidar_audit.support.files import write_bytes
from lidar_audit.support.progress import check_stopping, log

_WORK, _RESULT, _MEETING = "work", "result", "meeting"


class Team:
    """A process by itself."""

    rank = 0

    def losses_of(self, detector: Detector) -> Callable[[Sequence[Sample]], Losses]:
        """Their gradients are averaged over the team."""
        return detector.losses

    def total(self, counts: list[int]) -> list[int]:
        return counts


class _Several(Team):
    def __init__(self, rank: int, device: torch.device) -> None:
        self.rank, self._device = rank, device

    def losses_of(self, detector: Detector) -> Callable[[Sequence[Sample]], Losses]:
        # A batch with no object leaves the layers for boxes unused.
        return nn.parallel.DistributedDataParallel(_Losses(detector), find_unused_parameters=True)

    def total(self, counts: list[int]) -> list[int]:
        tensor = torch.tensor(counts, device=self._device)
        distributed.all_reduce(tensor)
        return tensor.tolist()


class _Losses(nn.Module):
    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def forward(self, samples: Sequence[Sample]) -> Losses:
        return self.detector.losses(samples)


def in_team(processes: int, detector: Detector, work: Callable[[Detector, Team], Any]) -> Any:
    """Each process works on a copy. The first gives `detector` its weights, and the result."""
    device = detector.device
    if device.type == "cuda" and device.index + processes > torch.cuda.device_count():
        raise InputError(f"processes = {processes} needs as many GPUs, from {device} on")
    if multiprocessing.current_process().daemon:
        raise InputError("this worker may not start processes; start it with --no-nanny")
    threads = max(torch.get_num_threads() // processes, 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / _WORK).write_bytes(cloudpickle.dumps((detector.cpu(), work)))
        arguments = processes, folder, device, threads, log.getEffectiveLevel()
        team = start_processes(_member, arguments, processes, join=False)
        try:
            while not team.join(timeout=1):
                check_stopping()
        except ProcessException:
            if not (folder / _RESULT).exists():
                raise
        finally:
            for process in team.processes:
                process.kill()
        result, weights = cloudpickle.loads((folder / _RESULT).read_bytes())
    if isinstance(result, Exception):
        raise result
    detector.load_state_dict(weights)
    detector.to(device)
    return result


def _member(
    rank: int, processes: int, folder: Path, first: torch.device, threads: int, level: int
) -> None:
    torch.set_num_threads(threads)
    if rank == 0:
        log.addHandler(logging.StreamHandler())
        log.setLevel(level)
    # Otherwise the members listen on the address of the machine's name.
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    os.environ.update(GLOO_SOCKET_IFNAME=loopback, NCCL_SOCKET_IFNAME=loopback)
    device, backend = first, "gloo"
    if first.type == "cuda":
        device, backend = torch.device("cuda", first.index + rank), "nccl"
        torch.cuda.set_device(device)
    meeting = (folder / _MEETING).as_uri()
    distributed.init_process_group(backend, meeting, rank=rank, world_size=processes)
    detector, work = cloudpickle.loads((folder / _WORK).read_bytes())
    try:
        result = work(detector.to(device), _Several(rank, device))
    except (InputError, TrainingDivergedError) as error:
        write_bytes(folder / _RESULT, cloudpickle.dumps((error, None)))
        raise
    if rank == 0:
        write_bytes(folder / _RESULT, cloudpickle.dumps((result, detector.cpu().state_dict())))
    distributed.destroy_process_group()
