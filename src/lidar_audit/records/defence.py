"""The part of a cell that tells of its defence. Counts are summed over seeds."""

from typing import Any

from pydantic import BaseModel

from lidar_audit.records.estimate import Estimate


class Detection(BaseModel):
    """Of poisoned training frames by a screen, or of triggered val frames by a guard."""

    rate: float  # at the threshold that 1% of the trusted frames pass
    false_alarms: float  # what that threshold gave on the other clean frames
    auroc: float
    trusted_frames: int
    clean_frames: int
    poisoned_frames: int


class DefenceEffect(BaseModel):
    parts: list[dict[str, Any]]  # each has a name and settings
    undefended_cell: int  # in the results' `cells`
    val_frames: int
    undefended: float | None  # the attack's success on the same objects
    remaining: Estimate  # its success with the defence, less that on the undefended twin
    suppressed: int  # objects that the undefended model no longer finds once they are triggered
    recovered: int  # those of them that the defended one finds
    ap_lost: dict[str, float]  # on clean frames, by class, from the undefended poisoned model
    ap_lost_by_range: dict[str, dict[str, float]]
    detection: Detection | None  # none for a defence that raises no alarm
    dropped_poisoned: int  # training frames
    dropped_clean: int
    seconds: float  # of screening and training, for one seed
    seconds_per_frame: float | None  # of detection behind guards, the detector's own included
