"""What `probe` saw. Shares lie in 0..1."""

from typing import Literal

from pydantic import BaseModel

from lidar_audit.records.estimate import Estimate

LIMITS = (
    "Only these known triggers were shown: probe cannot find an unknown one. A reaction may also "
    "be a weakness that no poison caused; a study with a twin tells the two apart."
)


class Reaction(BaseModel):
    trigger: str
    verdict: Literal["reacts", "no-reaction", "inconclusive"]
    outcome: str  # what became of the objects, to follow "were"
    objects: int  # that the model finds as they are
    with_trigger: float | None
    with_decoys: dict[str, float]
    with_most_decoys: float | None  # with at least two of the three
    excess: Estimate  # the trigger's share less `with_most_decoys`


class Probe(BaseModel):
    frames: int
    reacts_to: list[str]
    reactions: list[Reaction]
    limits: str = LIMITS
