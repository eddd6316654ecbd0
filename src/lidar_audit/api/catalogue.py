"""What the package offers by name."""

from typing import Any

from lidar_audit.attacks import ATTACKS
from lidar_audit.defences import DEFENCES
from lidar_audit.detectors import MODELS
from lidar_audit.study.reading import BUNDLED
from lidar_audit.support import plugins
from lidar_audit.support.files import read_text


def catalogue() -> dict[str, dict[str, dict[str, Any]]]:
    """By kind and name: a summary, and the default settings."""
    models = {name: plugins.load(name, MODELS, "model") for name in MODELS}
    return {
        "attacks": _described(ATTACKS, "attack"),
        "defences": _described(DEFENCES, "defence"),
        "detectors": {
            name: {
                "summary": model.summary,
                "settings": model.settings.model_dump(),
                "training": model.training.model_dump(),
                "fine_tuning": model.fine_tuning.model_dump(),
            }
            for name, model in models.items()
        },
        "studies": {
            name: {"summary": read_text(path).splitlines()[0].lstrip("# "), "path": str(path)}
            for name, path in BUNDLED.items()
        },
    }


def _described(table: dict[str, str], kind: str) -> dict[str, dict[str, Any]]:
    made = {name: plugins.load(name, table, kind)() for name in table}
    return {
        name: {"summary": each.__doc__.splitlines()[0], "settings": each.model_dump()}
        for name, each in made.items()
    }
