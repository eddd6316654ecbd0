"""Running a study, or saying what that would take."""

import logging
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import torch

from lidar_audit.detectors.loading import choose_device
from lidar_audit.records.results import Results
from lidar_audit.records.usage import Forecast
from lidar_audit.study.assembly import Outcome, assemble, cause_of
from lidar_audit.study.cells import measure
from lidar_audit.study.cluster import Cluster, local_cluster, remote_cluster
from lidar_audit.study.examining import examine
from lidar_audit.study.external import ExternalLab
from lidar_audit.study.forecast import planned_stages, stored_jobs
from lidar_audit.study.graph import Graph
from lidar_audit.study.output import end_progress, write_progress, write_results
from lidar_audit.study.pace import Pace, Workload
from lidar_audit.study.plan import StudyPlan, modules_of
from lidar_audit.study.site import AttackPlan, Site
from lidar_audit.study.spec import StudySpec
from lidar_audit.study.stages.simulation import simulation
from lidar_audit.study.store import NotStoredError, Store, StoreReader
from lidar_audit.study.upkeep import drop_old_claims, open_claims
from lidar_audit.support.errors import InputError
from lidar_audit.support.progress import log
from lidar_audit.support.units import duration, size

_MOST_WORKERS = 256


@dataclass(frozen=True)
class Where:
    """Where a study runs."""

    store: Path
    device: str
    scheduler: str | None
    workers: int | None

    def __post_init__(self) -> None:
        if self.workers is not None and (self.scheduler or not 1 <= self.workers <= _MOST_WORKERS):
            raise InputError(f"workers: give 1 to {_MOST_WORKERS}, and none with a scheduler")


def run_study(spec: StudySpec, name: str, out: Path, where: Where) -> Results:
    """Results are written to `out` as they come. If no cell can be done, its error is raised."""
    plan = StudyPlan.of(spec, name, lambda: _scenes(spec, Store(where.store)))
    with _cluster(plan, where) as cluster:
        device = cluster.call(choose_device, where.device)
        if spec.scale and log.isEnabledFor(logging.INFO):
            ahead = _forecast(
                plan, where, device, lambda w: cluster.call(Workload.measure, w, device)
            )
            log.info(
                "on one %s worker this takes about %s, and %s of disk",
                *(device.type, duration(ahead.seconds), size(ahead.bytes)),
            )
        outcomes: dict[int, Outcome] = {}
        write_progress(out, assemble(plan, device, outcomes))
        store = Store(where.store, claims := open_claims(where.store, out))
        if not spec.data.path:
            _scenes(spec, store)  # to claim them
        site = Site(plan.train, plan.val, store, device, spec.base_seed)
        graph, external = Graph(plan, site), dict[int, AttackPlan]()
        for batch in cluster.run(graph.jobs, set(graph.cells)):
            for number, job in enumerate(graph.cells):
                if isinstance(result := batch.get(job), AttackPlan):
                    external[number] = result
                elif result is not None:
                    outcomes[number] = result
                    _announce(plan, number, outcomes)
            write_progress(out, assemble(plan, device, outcomes))

    waiting = _examine_external(plan, site, out, external, outcomes)
    errors = [each for _, each in sorted(outcomes.items()) if isinstance(each, BaseException)]
    if errors and len(errors) == len(plan.cells):
        raise errors[0]
    results = assemble(plan, device, outcomes, waiting)
    if results.cells:
        write_results(out, results, [outcomes[number] for number in sorted(outcomes)])
        end_progress(out)
    if not errors and not waiting:
        drop_old_claims(claims)
    return results


def forecast_study(spec: StudySpec, name: str, where: Where) -> Forecast:
    """Nothing is left on disk."""
    with ExitStack() as stack:

        def scenes() -> Path:
            with suppress(NotStoredError):
                return _scenes(spec, StoreReader(where.store))
            return _scenes(spec, Store(Path(stack.enter_context(tempfile.TemporaryDirectory()))))

        plan = StudyPlan.of(spec, name, scenes)
        if not where.scheduler:
            device = choose_device(where.device)
            return _forecast(plan, where, device, lambda workload: workload.measure(device))
        cluster = stack.enter_context(_cluster(plan, where))
        device = cluster.call(choose_device, where.device)
        return _forecast(plan, where, device, lambda w: cluster.call(Workload.measure, w, device))


def _forecast(
    plan: StudyPlan, where: Where, device: torch.device, measure: Callable[[Workload], Pace]
) -> Forecast:
    started = time.perf_counter()
    site = Site(plan.train, plan.val, StoreReader(where.store), device, plan.spec.base_seed)
    graph = Graph(plan, site)
    stored = stored_jobs(graph.jobs, graph.cells)
    planning = time.perf_counter() - started
    stages = planned_stages(graph.jobs, stored, measure)
    return Forecast(
        cells=len(plan.cells),
        device=device.type,
        seconds=sum(stage.seconds for stage in stages),
        bytes=sum(stage.bytes for stage in stages),
        planning_seconds=planning,
        stages=stages,
    )


def _cluster(plan: StudyPlan, where: Where) -> AbstractContextManager[Cluster]:
    if where.scheduler:
        return remote_cluster(where.scheduler, {__name__, *modules_of(plan.spec)})
    return local_cluster(choose_device(where.device), where.workers, plan.gpus_each)


def _scenes(spec: StudySpec, store: Store) -> Path:
    return store.run("simulate scenes", simulation, frames=spec.data.simulate, seed=spec.base_seed)


def _announce(plan: StudyPlan, number: int, outcomes: dict[int, Outcome]) -> None:
    if isinstance(error := outcomes[number], BaseException):
        cell = plan.cells[number]
        log.warning("failed: %s on %s: %s", cell.variant.title, cell.victim, cause_of(error))
        log.debug("", exc_info=error)
    log.info("cells ended: %d of %d", len(outcomes), len(plan.cells))


def _examine_external(
    plan: StudyPlan,
    site: Site,
    out: Path,
    attacks: dict[int, AttackPlan],
    outcomes: dict[int, Outcome],
) -> dict[str, int]:
    """Add the cells of victims whose results are in. Returns the others' missing folders."""
    waiting = {}
    for victim in (name for name, own in plan.victims.items() if not own):
        lab = ExternalLab(victim, site, out)
        numbers = sorted(k for k in attacks if plan.cells[k].victim == victim)
        evidence = {number: examine(lab, attacks[number]) for number in numbers}
        if lab.waiting:
            waiting[victim] = lab.waiting
        else:
            outcomes |= {
                k: measure(each, site.val, plan.spec.margin) for k, each in evidence.items()
            }
    return waiting
