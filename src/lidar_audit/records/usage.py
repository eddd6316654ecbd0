"""What a study would cost, and what a store holds."""

from pydantic import BaseModel


class PlannedStage(BaseModel):
    kind: str
    title: str
    stored: bool
    seconds: float  # estimated, on one worker; 0 if it is stored
    bytes: int  # the same


class Forecast(BaseModel):
    cells: int
    device: str
    seconds: float
    bytes: int
    planning_seconds: float  # what it took to list the stages, without reading data or measuring
    stages: list[PlannedStage]


class Usage(BaseModel):
    """Counts are from before any removal."""

    entries: int
    bytes: int
    runs: list[str]  # folders
    lost_runs: list[str]  # folders that used the store, and hold no results now
    unneeded_entries: int
    unneeded_bytes: int
    removed_entries: int
    removed_bytes: int
