"""The schema of `results.json`. Shares lie in 0..1, and AP is in percent."""

import json
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel

from lidar_audit.records.exposure import Exposure
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import read_text

RESULTS_FORMAT = 1
RESULTS_FILE, OUTCOMES_FILE, REPORT_FILE = "results.json", "outcomes.csv", "report.html"

Verdict = Literal["backdoor", "evasion", "not-formed", "inconclusive"]
Doubt = Literal[
    "too-few-objects", "weak-victim", "wide-interval", "no-exposures", "failed-positive-control"
]
Condition = Literal["poisoned", "twin", "poisoned_untriggered", "twin_untriggered"]
ApByModel = dict[str, dict[str, float]]
"""Moderate 3D AP40 by model and class, averaged over seeds."""


class Estimate(BaseModel):
    """A value with its 95% interval. There is no value where nothing could be measured."""

    value: float | None
    low: float
    high: float


class Rate(BaseModel):
    """One of a paper's own metrics, on the paper's own population, summed over seeds."""

    metric: str
    model: Literal["poisoned", "twin"]
    score: float
    name: str  # a class, or "all"
    hits: int
    objects: int
    share: float | None


class SeedControl(BaseModel):
    """Two clean fine-tunes with different seeds, treated as poisoned model and twin."""

    seeds: tuple[int, int]
    lift: Estimate
    verdict: Verdict


class Run(BaseModel):
    """The poisoning and fine-tuning of one seed."""

    seed: int
    poisoned_frames: int
    poisoned_objects: int
    exposure: Exposure | None  # unknown for an external victim
    lift: float | None
    manifest: str  # relative to the run's folder


class FoundBox(BaseModel):
    name: str
    score: float
    box: list[float]


class View(BaseModel):
    outcome: str
    found: list[FoundBox]


class Example(BaseModel):
    """One object's surroundings, in the LiDAR frame."""

    frame: str
    name: str
    box: list[float]
    seed: int
    alike: int  # objects with the same four outcomes
    points: list[list[float]]
    trigger: list[list[float]]
    views: dict[Condition, View]


class Cell(BaseModel):
    """One attack on one victim."""

    attack: str
    victim: str
    defence: str | None = None
    train_insertion: str = "append"
    test_insertion: str = "append"
    settings: dict[str, Any]
    seeds: list[int]
    status: Literal["done"] = "done"
    positive_control: bool
    outcome: str  # the metric that the verdict rests on
    score: float  # and its score threshold
    success_means: str
    triggered_objects: dict[str, int]  # by class
    objects: int  # those of them that the base model finds without a trigger
    groups: int
    exposures: int | None  # per seed, on average
    success: dict[Condition, float | None]
    success_counts: dict[Condition, int]  # summed over seeds
    success_intervals: dict[Condition, Estimate]
    lift: Estimate
    evasion: Estimate
    verdict: Verdict
    doubt: Doubt | None  # why the verdict is inconclusive
    no_room_for_lift: bool
    provisional: bool
    seed_control: SeedControl | None
    clean_ap: ApByModel
    poisoned_ap: ApByModel  # on the triggered val frames, against the true labels
    rates: list[Rate]
    runs: list[Run]
    examples: list[Example]


class Victim(BaseModel):
    name: str
    model: str
    # An external victim has none of these.
    parameters: int | None = None
    weights: str | None = None  # the file of the base model, if that was not trained here
    settings: dict[str, Any] | None = None
    training: dict[str, Any] | None = None
    fine_tuning: dict[str, Any] | None = None


class Data(BaseModel):
    name: str
    simulated: bool
    train_frames: int
    val_frames: int
    val_groups: int
    val_objects: dict[str, int]  # of moderate difficulty or easier, by class


class Results(BaseModel):
    format: int = RESULTS_FORMAT
    version: str
    study: str
    device: str
    base_seed: int
    margin: float
    data: Data
    victims: list[Victim]
    cells: list[Cell]
    waiting: dict[str, int] = {}  # external victims, with the folders of results that each lacks

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        try:
            table = json.loads(text)
            if table["format"] <= RESULTS_FORMAT:
                return cls.model_validate(table)
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path}: cut off, or not the results of a study") from error
        raise InputError(f"{path}: written by a newer lidar-audit; upgrade to read it")
