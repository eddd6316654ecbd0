"""Study files."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import ConfigDict, Field, model_validator

from lidar_audit.data.kitti.dataset import Reading
from lidar_audit.data.simulated.scenes import MAX_FRAMES
from lidar_audit.detectors.weights.sources import HUB
from lidar_audit.metrics.verdicts import MARGIN
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, read_text
from lidar_audit.support.settings import Settings, Table, merged, nested, suggest

EXTERNAL = "external"
"""The model of a victim that the user trains in another framework."""

BUNDLED = {path.stem: path for path in sorted((Path(__file__).parent / "bundled").glob("*.toml"))}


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

    @model_validator(mode="after")
    def _external_has_no_settings(self) -> Self:
        if self.model == EXTERNAL and (
            self.weights or self.settings or self.training or self.fine_tuning
        ):
            raise ValueError("an external victim takes a name and nothing else")
        return self


class AttackSpec(Settings):
    """Every key but the name is one of the attack's own settings, which it checks itself."""

    model_config = ConfigDict(extra="allow")
    name: str


class StudySpec(Settings):
    seeds: list[int] = Field([0], min_length=1)  # each poisons and fine-tunes anew
    base_seed: int = 0  # for what the seeds share: scenes, the base model, the triggered objects
    margin: float = Field(MARGIN, gt=0, lt=1)
    data: DataSpec = DataSpec()
    victim: list[VictimSpec] = Field(min_length=1)
    attack: list[AttackSpec] = Field(min_length=1)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.data.path is None) == (self.data.simulate is None):
            raise ValueError("give the data in one way: --data, data.path or data.simulate")
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError("a seed is listed twice")
        if len({victim.name or victim.model for victim in self.victim}) < len(self.victim):
            raise ValueError("two victims have the same model; give each a name")
        return self


def read_study(study: PathLike, changes: Mapping[str, Any]) -> StudySpec:
    """A bundled study or a TOML file, with `changes` under dotted keys."""
    path = BUNDLED.get(str(study), Path(study))
    if not path.is_file():
        hint = suggest(str(study), BUNDLED) or f" ({', '.join(BUNDLED)})"
        raise InputError(f"{study}: no such file or bundled study{hint}")
    try:
        table = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    for part, key in (("data", "path"), ("victim", "weights")):
        for section in _sections(table.get(part)):
            if isinstance(section.get(key), str) and not section[key].startswith(HUB):
                section[key] = str(path.parent / Path(section[key]).expanduser())
    for key, value in changes.items():
        table = _changed(table, key, value, str(study))
    return StudySpec.parse(table, str(study))


def _sections(value: Any) -> list[Table]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)
    ]


def _changed(table: Table, key: str, value: Any, where: str) -> Table:
    """`attack.rate` changes every attack; `attack.moba.rate` and `attack.1.rate` just that one."""
    part, _, rest = key.partition(".")
    if part not in ("victim", "attack") or not rest:
        return merged(table, nested({key: value}))
    sections = _sections(table.get(part))
    selector, _, inner = rest.partition(".")
    named = [
        selector in (str(index), section.get("name"), section.get("model"))
        for index, section in enumerate(sections)
    ]
    if any(named) and not inner:
        raise InputError(f"{where}: '{key}' names no setting")
    change = nested({inner if any(named) else rest: value})
    changed = [
        merged(section, change) if chosen or not any(named) else section
        for section, chosen in zip(sections, named, strict=True)
    ]
    return {**table, part: changed}
