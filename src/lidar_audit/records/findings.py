"""What `scan` found. Places are in metres, in the axes of the scan's own file."""

from typing import Literal

from pydantic import BaseModel

from lidar_audit.records.stored import Stored


class CheckRun(BaseModel):
    name: str
    finds: str
    ran: bool
    reason: str  # why it did not run, or left frames out; otherwise empty
    frames: int  # that it judged
    flagged: int  # frames


class Finding(BaseModel):
    frame: str
    check: str
    score: float  # 1 is the least that is flagged
    centre: tuple[float, float, float]
    also: list[str]  # the other checks that fired at this place
    impossible: bool  # for this sensor, and not merely unusual
    near: str | None = None  # the class of a labelled object within 1 m
    place: Literal["above", "at the rear of", "at the front of", "beside", "on"] | None = None
    group: int = 0  # Findings that look alike share one. The worst is 1.


class Planted(BaseModel):
    """One kind of trigger in the self-test."""

    attack: str
    insertion: str
    frames: int
    found: int  # frames with a new finding
    located: int  # frames with one within 1 m of a trigger


class Findings(Stored):
    KIND = "the result of a scan"
    format: int = 1
    data: str
    split: str
    # `unchecked`: nothing was flagged, but not every scan could be held against its beams.
    verdict: Literal["flagged", "nothing-found", "unchecked"]
    frames: int
    checks: list[CheckRun]
    flagged: list[Finding]  # worst first
    self_test: list[Planted] | None = None

    def flagged_frames(self) -> set[str]:
        return {finding.frame for finding in self.flagged}
