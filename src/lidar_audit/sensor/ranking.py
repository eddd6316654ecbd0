"""MOBA's Eq. 1: materials ranked by a weighted sum of specular and diffuse reflectance."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from lidar_audit.sensor.materials import Material, density_against_planar, divergence
from lidar_audit.support.settings import Settings

ANGLES = np.radians(np.arange(81))


class Scoring(Settings):
    # `stated`: the specular mean over 0 to 80 degrees, and Eq. 8. `normal`: head on, and Eq. 8.
    # `backscatter`: both as means, with Eq. 5 as a LiDAR sees it.
    method: Literal["stated", "normal", "backscatter"] = "stated"
    weight: float = Field(0.2, ge=0, le=1)  # of the specular part
    water: float = Field(0, ge=0, le=1)  # the share of the surface that it covers
    aperture: float | None = Field(None, gt=0)  # metres
    added_divergence: float = Field(0, ge=0)  # radians, by a curved surface


class Score(BaseModel):
    name: str
    specular: float
    diffuse: float
    score: float


class Beam(BaseModel):
    """Full angles in radians."""

    planar: float
    curved: float
    density: float  # of the return from the curved surface, as a share of the planar one's


class Ranking(BaseModel):
    materials: list[Score]  # best first
    scoring: Scoring
    beam: Beam | None


def rank(materials: Mapping[str, Material], scoring: Scoring) -> Ranking:
    scores = [_score(name, each.wet(scoring.water), scoring) for name, each in materials.items()]
    beam, added = None, scoring.added_divergence
    if aperture := scoring.aperture:
        beam = Beam(
            planar=divergence(aperture),
            curved=divergence(aperture, added),
            density=density_against_planar(aperture, added),
        )
    best_first = sorted(scores, key=lambda each: -each.score)
    return Ranking(materials=best_first, scoring=scoring, beam=beam)


def _score(name: str, material: Material, scoring: Scoring) -> Score:
    specular = material.specular(0 if scoring.method == "normal" else ANGLES).mean()
    diffuse = material.mean_diffuse
    if scoring.method == "backscatter":
        diffuse = float(material.diffuse(ANGLES, ANGLES).mean())
    score = scoring.weight * specular + (1 - scoring.weight) * diffuse
    return Score(name=name, specular=specular, diffuse=diffuse, score=score)
