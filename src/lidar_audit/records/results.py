"""The schema of `results.json`. Shares lie in 0..1, and AP is in percent."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, computed_field

from lidar_audit.records.defence import DefenceEffect
from lidar_audit.records.estimate import Estimate
from lidar_audit.records.exposure import Exposure
from lidar_audit.records.stored import Stored
from lidar_audit.records.sweep import Place
from lidar_audit.records.trigger import Trigger

RESULTS_FILE, OUTCOMES_FILE, REPORT_FILE = "results.json", "outcomes.csv", "report.html"
PROGRESS_FILE, PROGRESS_REPORT = "progress.json", "report-so-far"
FIGURES, TABLES = "figures", "tables"

Verdict = Literal["backdoor", "evasion", "not-formed", "inconclusive"]
Doubt = Literal[
    "too-few-objects", "weak-victim", "wide-interval", "no-exposures", "failed-positive-control"
]
Condition = Literal["poisoned", "twin", "poisoned_untriggered", "twin_untriggered"]
Role = Literal["poisoned", "twin"]
UNTRIGGERED: dict[Role, Condition] = {
    "twin": "twin_untriggered",
    "poisoned": "poisoned_untriggered",
}
Population = Literal["paper", "detected"]
"""A paper's own choice of objects, or those that the same model finds without a trigger."""
Scale = Literal["paper", "small"]
ApByModel = dict[str, dict[str, float]]
"""Moderate 3D AP40 by model and class, averaged over seeds."""


class Rate(BaseModel):
    """One of a paper's own metrics, summed over seeds."""

    metric: str
    population: Population = "paper"
    model: Role
    score: float
    name: str  # a class, or "all"
    hits: int
    objects: int
    share: float | None


class Median(BaseModel):
    """Of what a success rule measures, over all seeds and the objects that have a value."""

    metric: str
    population: Population
    model: Role
    score: float
    name: str
    objects: int
    value: float | None


class Budget(BaseModel):
    """How many val frames got a trigger on one class."""

    name: str
    wanted: int
    frames: int  # that hold the class
    achieved: int

    @property
    def possible(self) -> int:
        return min(self.wanted, self.frames)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def feasible(self) -> bool:
        """Mirage's check: at least 95% of what the budget and the frames allow."""
        return 20 * self.achieved >= 19 * self.possible


class Band(BaseModel):
    """The controls, on those of their objects that lie in one band of some quantity."""

    by: str
    band: str
    objects: int
    success: dict[Condition, float]
    lift: Estimate


class Recorded(BaseModel):
    """The verdict's outcome on the user's own recordings of triggered objects."""

    data: str
    objects: int
    groups: int
    success: dict[Role, Estimate]
    lift: Estimate
    ap: dict[Role, dict[str, float]]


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
    hidden: list[list[float]] = []  # further points of the scan, which the trigger hides
    views: dict[Condition, View]


class CellHead(BaseModel):
    """One attack on one victim, with one defence or none."""

    attack: str
    victim: str
    label: str | None = None
    defence: str | None = None
    train_insertion: str = "append"
    test_insertion: str = "append"
    settings: dict[str, Any]
    seeds: list[int]
    place: Place | None = None  # if its attack has a list


class Unfinished(CellHead):
    status: Literal["pending", "failed"]
    cause: str | None
    success: None = None
    lift: None = None
    verdict: None = None


class Cell(CellHead):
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
    medians: list[Median] = []
    bands: list[Band] = []
    recorded: Recorded | None = None
    budgets: list[Budget] = []
    points_kept_at_test: float | None = None  # of the trigger's, by the victim's voxeliser
    trigger: int | None = None  # in the results' `triggers`
    # Success with the trigger, less that of the study's unoptimised attack of like settings.
    gain_over_random: dict[Role, Estimate] | None = None
    defended: DefenceEffect | None = None  # With one, `poisoned` is the defended model throughout.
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
    fine_tuning: dict[str, Any] | None = None  # the recipe of twins and poisoned models
    from_scratch: bool = False  # They do not start from the base model.


class Data(BaseModel):
    name: str
    simulated: bool
    train_frames: int
    val_frames: int
    val_groups: int
    val_objects: dict[str, int]  # of moderate difficulty or easier, by class


class Results(Stored):
    KIND = "the results of a study"
    format: int = 1
    version: str
    study: str
    scale: Scale | None = None  # of a study that has two
    device: str
    base_seed: int
    margin: float
    data: Data
    victims: list[Victim]
    cells: list[Annotated[Cell | Unfinished, Field(discriminator="status")]]
    triggers: list[Trigger] = []
    waiting: dict[str, int] = {}  # external victims, with the folders of results that each lacks

    def finished(self) -> dict[int, Cell]:
        """By their number among all cells."""
        return {number: cell for number, cell in enumerate(self.cells) if isinstance(cell, Cell)}

    def unfinished(self, status: str) -> list[Unfinished]:
        return [c for c in self.cells if isinstance(c, Unfinished) and c.status == status]
