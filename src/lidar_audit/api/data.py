"""Public functions that need no model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lidar_audit.data.layout import ALL
from lidar_audit.support.errors import InputError
from lidar_audit.support.files import PathLike, new_folder, require_outside, require_unused
lazy from lidar_audit.attacks.base import Attack, make_attack
lazy from lidar_audit.attacks.mirage import BUNDLED_TRIGGER, Mirage, read_trigger
lazy from lidar_audit.data.answers import Missing, read_answers
lazy from lidar_audit.data.folder import FolderDataset
lazy from lidar_audit.data.formats import Dataset, as_folder, open_split
lazy from lidar_audit.data.inspection import Inspection, inspect_dataset
lazy from lidar_audit.data.reading import BOX_FORM, Reading
lazy from lidar_audit.data.simulated.scenes import write_scenes
lazy from lidar_audit.data.survey import survey_for_training
lazy from lidar_audit.metrics.kitti_ap import ApTable, kitti_ap
lazy from lidar_audit.poisoning.export import MANIFEST_FILE, export
lazy from lidar_audit.poisoning.manifest import Manifest, plan_manifest
lazy from lidar_audit.support.progress import log
lazy from lidar_audit.support.settings import nested

type Data = PathLike | Dataset
"""A data set's folder, or what `open_dataset` returns."""


def open_dataset(path: PathLike, split: str = ALL, **reading: Any) -> Dataset:
    """A sequence of frames. KITTI's are cropped to the camera's view.

    `split` names a list in `ImageSets`. The keywords are the commands' options for reading, such
    as `columns=5`, `intensity=255` or `class_map={"Vehicle": "Car"}`.
    """
    return open_split(Path(path), split, ALL, Reading.parse(reading, str(path)))


def opened(data: Data, usual_split: str) -> Dataset:
    """A folder stands for its usual split, or for all its frames if it has no split lists."""
    if isinstance(data, Dataset):
        return data
    return open_split(Path(data), None, usual_split, Reading())


def inspect(data: Data) -> Inspection:
    """Read every file, and say what the data set holds and what looks wrong."""
    return inspect_dataset(opened(data, ALL))


def simulate(out: PathLike, frames: int = 1400, seed: int = 0) -> None:
    """Write labelled, ray-cast street scenes to a new folder, in KITTI's layout."""
    with new_folder(Path(out)) as folder:
        write_scenes(folder, frames, seed)


def evaluate(
    labels: PathLike,
    results: PathLike,
    *,
    split: str | None = None,
    missing: Missing = "error",
    results_as: Mapping[str, str] | None = None,
    **reading: Any,
) -> ApTable:
    """Official KITTI AP of a folder of result files, as `table["ap40"]["3d"]["Car"]["easy"]`.

    The other keywords are `open_dataset`'s. Of those, only `class_map` applies to the results too.
    `results_as` says how their boxes are written, as in `{"size_order": "lhw"}`.
    """
    ours, form = Reading.parse(reading, str(labels)), dict(results_as or {})
    if unknown := form.keys() - set(BOX_FORM):
        raise InputError(f"--results-as {min(unknown)}: choose from {', '.join(BOX_FORM)}")
    theirs = Reading.parse({"class_map": ours.class_map, **form}, str(results))
    return kitti_ap(*read_answers(Path(labels), Path(results), split, missing, ours, theirs))


def poison(
    data: Data,
    out: PathLike,
    attack: str,
    settings: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
) -> Manifest:
    """Copy a data set to a new folder with its train split poisoned.

    `settings` are the attack's, such as `{"rate": 0.05}`. `mirage` takes the bundled trigger
    unless they name a `trigger_file`.
    """
    dataset, out = as_folder(opened(data, "train")), Path(out)
    dataset.layout.require_clean()
    require_outside(out, dataset.layout.root)
    require_unused(out)
    chosen = _armed(make_attack(attack, nested(settings or {}), "settings"))
    if chosen.weighting != "natural":
        raise InputError("settings: weighting is a matter of training, which a copy cannot hold")
    survey, _ = survey_for_training(dataset)
    if chosen.edits_images:
        survey.require_images()
    manifest = plan_manifest(dataset, attack, chosen, "training", seed)
    splits = dataset.layout.labelled_splits() or {"train": dataset.layout.ids(ALL)}
    listed = {frame_id for ids in splits.values() for frame_id in ids}
    with new_folder(out) as folder:
        export(
            FolderDataset(dataset.layout, ALL).only({*listed, *dataset.ids}),
            splits,
            manifest,
            folder,
        )
    return Manifest.read(out / MANIFEST_FILE)


def _armed(attack: Attack) -> Attack:
    if not isinstance(attack, Mirage) or attack.pattern:
        return attack
    if attack.model_fields_set & {"surrogate", "optimisation"}:
        raise InputError("poison optimises nothing; 'lidar-audit optimise' makes a --trigger file")
    if not attack.trigger_file:
        log.info("using the bundled trigger, which was optimised on simulated scenes")
    return attack.armed(read_trigger(attack.trigger_file or BUNDLED_TRIGGER))
