"""What a study file may hold."""

from typing import Annotated, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from lidar_audit.data.reading import Reading
from lidar_audit.data.simulated.scenes import MAX_FRAMES
from lidar_audit.metrics.verdicts import MARGIN
from lidar_audit.records.results import Scale
from lidar_audit.support.settings import Settings, Table

EXTERNAL = "external"
"""The model of a victim that the user trains in another framework."""


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


Seeds = Annotated[list[int], Field(min_length=1), AfterValidator(_distinct)]


class DataSpec(Reading):
    path: str | None = None
    simulate: int | None = Field(None, ge=2, le=MAX_FRAMES)  # frames, in place of `path`
    train: str = "train"
    val: str = "val"


class VictimSpec(Settings):
    model: str
    name: str | None = Field(None, pattern=r"^\w[\w.-]*$")  # tells two of one model apart
    weights: str | None = None
    settings: Table = {}
    training: Table = {}
    fine_tuning: Table = {}
    from_scratch: bool = False  # Twins and poisoned models start afresh, by `training`.

    @property
    def known_as(self) -> str:
        return self.name or self.model

    @model_validator(mode="after")
    def _external_has_no_settings(self) -> Self:
        if self.model == EXTERNAL and (
            self.weights or self.settings or self.training or self.fine_tuning or self.from_scratch
        ):
            raise ValueError("an external victim takes a name and nothing else")
        if self.from_scratch and self.fine_tuning:
            raise ValueError("with from_scratch nothing is fine-tuned; change training instead")
        return self


class AttackSpec(Settings):
    """Every other key is one of the attack's own settings, which it checks itself."""

    model_config = ConfigDict(extra="allow")
    name: str
    label: str | None = None  # for the report, in place of a list of its settings
    victims: list[str] | None = Field(None, min_length=1)  # by name; none means all
    seeds: Seeds | None = None  # in place of the study's
    defended: bool = True  # whether the study's defences meet it
    recordings: str | None = None  # a folder of scans in which objects really carry the trigger

    @property
    def known_as(self) -> str:
        return self.label or self.name


class DefencePart(Settings):
    """Every other key is one of the defence's own settings, which it checks itself."""

    model_config = ConfigDict(extra="allow")
    name: str


class DefenceSpec(DefencePart):
    label: str | None = None
    parts: list[DefencePart] | None = Field(None, min_length=1)  # a set, which `name` then names
    attacks: list[str] | None = Field(None, min_length=1)  # by label or name; none means all
    objects: int | None = Field(None, ge=1)  # test on only about this many

    @property
    def known_as(self) -> str:
        return self.label or self.name

    @model_validator(mode="after")
    def _a_set_has_no_settings(self) -> Self:
        if self.parts and self.model_extra:
            raise ValueError(f"{min(self.model_extra)}: give a set's settings in its parts")
        return self


class StudySpec(Settings):
    seeds: Seeds = [0]  # each poisons and fine-tunes anew
    base_seed: int = 0  # for what the seeds share: scenes, the base model, the triggered objects
    margin: float = Field(MARGIN, gt=0, lt=1)
    scale: Scale | None = None  # of a study that has two
    data: DataSpec = DataSpec()
    victim: list[VictimSpec] = Field(min_length=1)
    attack: list[AttackSpec] = Field(min_length=1)
    defence: list[DefenceSpec] = []
    trusted: float = Field(0.15, gt=0, lt=1)  # the share of train whose clean form defences get
    victims: list[str] | None = Field(None, min_length=1)  # run only these, by name
    attacks: list[str] | None = Field(None, min_length=1)  # the same, by label or else by name
    defences: list[str] | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.data.path is None) == (self.data.simulate is None):
            raise ValueError("give the data in one way: --data, data.path or data.simulate")
        if len({victim.known_as for victim in self.victim}) < len(self.victim):
            raise ValueError("two victims have the same model; give each a name")
        for names in (self.victims, *(attack.victims for attack in self.attack)):
            if unknown := set(names or ()) - {v.known_as for v in self.victim}:
                raise ValueError(f"victims: there is none named '{min(unknown)}'")
        for names in (self.attacks, *(defence.attacks for defence in self.defence)):
            if unknown := set(names or ()) - {attack.known_as for attack in self.attack}:
                raise ValueError(f"attacks: there is none called '{min(unknown)}'")
        defences = {defence.known_as for defence in self.defence}
        if len(defences) < len(self.defence):
            raise ValueError("two defences have the same name; give each a label")
        if unknown := set(self.defences or ()) - defences:
            raise ValueError(f"defences: there is none called '{min(unknown)}'")
        if not self.narrowed().attack:
            raise ValueError("none of the chosen attacks is for one of the chosen victims")
        return self

    def narrowed(self) -> Self:
        """With only the parts that `victims`, `attacks` and `defences` name."""
        names = self.victims or [victim.known_as for victim in self.victim]
        victims = [victim for victim in self.victim if victim.known_as in names]
        attacks = [
            attack
            for attack in self.attack
            if set(attack.victims or names) & set(names)
            and attack.known_as in (self.attacks or [attack.known_as])
        ]
        defences = [d for d in self.defence if self.defences is None or d.known_as in self.defences]
        return self.model_copy(update={"victim": victims, "attack": attacks, "defence": defences})
