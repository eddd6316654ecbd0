"""A study as a graph of calls."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lidar_audit.study.pace import Cost


@dataclass(eq=False)
class Job:
    """`work(*arguments)`, where an argument that is a job stands for its result."""

    work: Callable[..., Any]
    arguments: tuple[Any, ...]
    after: Sequence[Job] = ()  # whose stages it finds in the store
    stage: Stage | None = None  # none if it stores nothing

    @property
    def inputs(self) -> list[Job]:
        return [each for each in self.arguments if isinstance(each, Job)]

    def call(self) -> Call:
        slots = [k for k, each in enumerate(self.arguments) if isinstance(each, Job)]
        given = [None if isinstance(each, Job) else each for each in self.arguments]
        return Call(self.work, given, slots)


class Stage(NamedTuple):
    """What a job that fills the store is, for people."""

    kind: str
    title: str
    cost: Cost


@dataclass(frozen=True)
class Call:
    """A job without the rest of the graph, to send to a worker."""

    work: Callable[..., Any]
    given: list[Any]
    slots: list[int]

    def __call__(self, *inputs: Any) -> Any:
        filled = dict(zip(self.slots, inputs, strict=True))
        return self.work(*(filled.get(k, value) for k, value in enumerate(self.given)))


class Jobs:
    """Each job comes after those that it needs."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, Job] = {}

    def add(
        self,
        work: Callable[..., Any],
        *arguments: Any,
        key: Hashable = None,
        after: Sequence[Job] = (),
        stage: Stage | None = None,
    ) -> Job:
        """Jobs with the same work, input jobs and `key` are one job."""
        job = Job(work, arguments, after, stage)
        return self._by_key.setdefault((work, *job.inputs, key), job)

    def in_order(self) -> list[Job]:
        return list(self._by_key.values())
