"""The public function that makes a Mirage trigger."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.api.data import Data, opened
from lidar_audit.attacks.mirage import Mirage
from lidar_audit.data.formats import as_folder
from lidar_audit.data.survey import survey_for_training
from lidar_audit.detectors.loading import choose_device
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.store import Store
from lidar_audit.study.triggers import SurrogateTraining
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, require_new, require_outside
from lidar_audit.support.settings import nested


def optimise(
    data: Data,
    out: PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    store: PathLike | None = None,
    device: str = "auto",
    seed: int = 0,
) -> Trigger:
    """Train a surrogate, optimise Mirage's trigger against it, and save that to a new file.

    `settings` are those of the attack `mirage`, such as `{"surrogate.model": "3dssd-small"}`. The
    same call resumes an interrupted run. The surrogate is kept only in a `store` that is given.
    """
    dataset, out = as_folder(opened(data, "train")), Path(out)
    folder = Path(store) if store else out.with_name(f".{out.name}.store")
    dataset.layout.require_clean()
    for path in (out, folder):
        require_outside(path, dataset.root)
    require_new(out)
    attack, chosen_device = Mirage.parse(nested(settings or {}), "settings"), choose_device(device)
    if attack.trigger_file or attack.pattern:
        raise InputError("settings: optimise starts from random points, not from a trigger")
    train, val = survey_for_training(dataset)
    training, where = (
        SurrogateTraining.of(attack, train, seed, "settings"),
        (Store(folder), seed, chosen_device),
    )
    trigger = training.optimise(training.run(*where), attack, val, *where)
    trigger.write(out)
    if not store:
        shutil.rmtree(folder)
    return trigger
