"""Which of a study's stages are stored, and about what the others would cost."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from lidar_audit.records.usage import PlannedStage
from lidar_audit.study.jobs import Job
from lidar_audit.study.pace import Pace, Workload
from lidar_audit.study.store import NotStoredError


def stored_jobs(jobs: Sequence[Job], wanted: Sequence[Job]) -> set[Job]:
    """Try the jobs, which must use a `StoreReader`. Those in `wanted` store nothing."""
    results: dict[Job, Any] = {}
    left_out = set(wanted)
    for job in jobs:
        if job not in left_out and all(each in results for each in (*job.inputs, *job.after)):
            with contextlib.suppress(NotStoredError):
                results[job] = job.call()(*(results[each] for each in job.inputs))
    return set(results)


def planned_stages(
    jobs: Sequence[Job], stored: set[Job], measure: Callable[[Workload], Pace]
) -> list[PlannedStage]:
    """Only the models that would run are measured."""
    waiting = {job: job.stage.cost for job in jobs if job.stage and job not in stored}
    workloads = dict.fromkeys(cost.workload for cost in waiting.values())
    paces = {workload: measure(workload) for workload in workloads if workload}
    any_pace = next(iter(paces.values()), Pace(0, 0, 0, 0))  # for a stage that only reads
    stages = []
    for job in jobs:
        if job.stage:
            kind, title, cost = job.stage
            pace = paces.get(cost.workload, any_pace) if cost.workload else any_pace
            runs = job in waiting
            stages.append(
                PlannedStage(
                    kind=kind,
                    title=title,
                    stored=not runs,
                    seconds=runs * cost.seconds(pace),
                    bytes=runs * cost.bytes(pace),
                )
            )
    return stages
