"""Reflectance by angle of incidence."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from lidar_audit.sensor.materials import Material

_ANGLES = np.radians(np.linspace(0, 80, 321))


def draw_materials(materials: Mapping[str, Material]) -> Figure:
    figure = Figure(figsize=(11, 3.6), dpi=150, layout="constrained")
    panels = figure.subplots(1, 3)
    for material in materials.values():
        curves = (
            material.specular(_ANGLES),
            material.diffuse(_ANGLES, _ANGLES),
            material.intensity(_ANGLES),
        )
        for axes, curve in zip(panels, curves, strict=True):
            axes.plot(np.degrees(_ANGLES), curve)
    titles = "Specular (Eq. 4)", "Diffuse, back to the sensor (Eq. 5)", "Simulated intensity (ours)"
    for axes, title in zip(panels, titles, strict=True):
        axes.set(title=title, xlabel="angle of incidence (degrees)", xlim=(0, 80), ylim=(0, 1.02))
    legend = figure.legend(
        panels[0].lines, list(materials), loc="outside right upper", frameon=False
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # A name is plain text.
    return figure
