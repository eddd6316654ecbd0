"""What the package offers by name."""

from typing import Any

from lidar_audit.attacks import ATTACKS
from lidar_audit.detectors import MODELS
from lidar_audit.study.spec import BUNDLED
from lidar_audit.support import plugins
from lidar_audit.support.files import read_text


def catalogue() -> dict[str, dict[str, dict[str, Any]]]:
    """By kind and name: a summary, and the default settings."""
    attacks = {name: plugins.load(name, ATTACKS, "attack")() for name in ATTACKS}
    models = {name: plugins.load(name, MODELS, "model") for name in MODELS}
    return {
        "attacks": {
            name: {"summary": attack.__doc__.splitlines()[0], "settings": attack.model_dump()}
            for name, attack in attacks.items()
        },
        "defences": {},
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
