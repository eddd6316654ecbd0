"""Examples as the page's 3D view takes them."""

from typing import Any

import numpy as np

from lidar_audit.geometry.boxes import corners
from lidar_audit.records.arrays import Floats
from lidar_audit.records.results import Example
from lidar_audit.report.pictures import around_object, class_colour


def scene(example: Example, title: str) -> dict[str, Any]:
    """Places are flat lists of whole centimetres, around the object."""

    def flat(xyz: Floats | list[list[float]]) -> list[int]:
        return np.rint(100 * around_object(example, xyz)).astype(int).ravel().tolist()

    def outline(box: list[float]) -> list[int]:
        return flat(corners(np.array([box])))

    return {
        "title": f"{example.name} in frame {example.frame}: {title}",
        "truth": outline(example.box),
        **{part: flat(getattr(example, part)) for part in ("points", "trigger", "hidden")},
        "views": {
            condition: {
                "outcome": view.outcome,
                "boxes": [
                    {
                        "label": f"{found.name} {found.score:.2f}",
                        "colour": class_colour(found.name),
                        "corners": outline(found.box),
                    }
                    for found in view.found
                ],
            }
            for condition, view in example.views.items()
        },
    }
