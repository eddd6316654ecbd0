"""Expected values were computed from MOBA's equations by other code, or follow from optics."""

import json

import numpy as np
import pytest
from PIL import Image

import lidar_audit
from lidar_audit.sensor.materials import MATERIALS, Material

GLASS = Material(index=1.5, albedo=1, roughness=1e-6)


@pytest.mark.parametrize(
    ("method", "key", "expected", "tolerance"),
    [
        ("stated", "specular", [0.913, 0.973, 0.086, 0.218], 5.1e-4),
        ("stated", "diffuse", [0.0319, 0.0255, 0.1999, 0.2608], 5e-5),
        ("stated", "score", [0.208, 0.215, 0.177, 0.252], 5e-4),
        ("normal", "specular", [0.924, 0.976, 0.040, 0.185], 5e-4),
        ("normal", "score", [0.210, 0.216, 0.168, 0.246], 5e-4),
        ("backscatter", "diffuse", [0.032, 0.026, 0.260, 0.334], 5e-4),
        ("backscatter", "score", [0.208, 0.215, 0.225, 0.311], 5e-4),
    ],
)
def test_table_7_recomputed(method, key, expected, tolerance):
    found = {
        each.name: getattr(each, key)
        for each in lidar_audit.materials(None, {"method": method}).materials
    }
    assert [found[name] for name in MATERIALS] == pytest.approx(expected, abs=tolerance)


def test_copper_takes_the_lead_once_the_weight_passes_a_quarter():
    best = [lidar_audit.materials(None, {"weight": w}).materials[0].name for w in (0.23, 0.25)]
    assert best == ["titanium-dioxide", "copper"]


def test_fresnel_at_brewsters_angle_and_at_grazing():
    only_s = ((1.5**2 - 1) / (1.5**2 + 1)) ** 2 / 2
    assert GLASS.specular([np.arctan(1.5), np.pi / 2]) == pytest.approx([only_s, 1])


def test_oren_nayar_is_lambertian_when_smooth_and_averages_to_equation_8():
    assert GLASS.diffuse(0.3, 1.2, 0.5) == pytest.approx(1 / np.pi)
    paper, angle = MATERIALS["paper"], (np.arange(2000)[:, None] + 0.5) / 2000 * np.pi / 2
    values = paper.diffuse(angle, angle, np.linspace(0, 2 * np.pi, 720, endpoint=False)).mean(1)
    assert np.average(values, weights=np.sin(2 * angle[:, 0])) == pytest.approx(0.1999, abs=1e-4)
    assert paper.diffuse(0.2, 0.9) == paper.diffuse(0.9, 0.2) > paper.diffuse(0.2, 0.9, np.pi)


def test_water_mixes_the_index():
    assert MATERIALS["copper"].wet(1).specular(0) == pytest.approx((0.33 / 2.33) ** 2)
    half = complex((1.33 + 1.43) / 2, 8.33 / 2)
    assert MATERIALS["aluminium"].wet(0.5).specular(0) == pytest.approx(
        abs((half - 1) / (half + 1)) ** 2
    )


def test_metal_glints_head_on_and_paint_reads_alike_from_any_side():
    angles = np.radians([0, 25, 50])
    metal, paint = (MATERIALS[name].intensity(angles) for name in ("aluminium", "titanium-dioxide"))
    assert metal[0] == 1 and metal[1] == pytest.approx(0.1 / np.pi * np.cos(angles[1]), rel=0.01)
    head_on = 0.95 / np.pi * (1 - 0.49 / (2 * 0.82)) + (1.51 / 3.51) ** 2 / (8 * np.pi * 0.49)
    assert paint[0] == pytest.approx(head_on) and np.ptp(paint) < 0.02


def test_the_command_takes_own_materials_and_plots(cli, tmp_path):
    file, plot = tmp_path / "own.toml", tmp_path / "plot.PNG"
    file.write_bytes(b'\xef\xbb\xbf["_$\\\\x$"]\r\nindex = 3\r\nalbedo = 1\r\nroughness = 0.1\r\n')
    beam = "--aperture", 0.000905, "--added-divergence", 0.003
    found = json.loads(cli("materials", "--file", file, "--plot", plot, *beam, "--json").stdout)
    names = [each["name"] for each in found["materials"]]
    assert names == ["_$\\x$", "titanium-dioxide", "copper", "aluminium", "paper"]
    assert found["beam"] == pytest.approx({"planar": 0.001, "curved": 0.004, "density": 1 / 16})
    with Image.open(plot) as image:
        assert image.format == "PNG"
    assert "already exists" in cli("materials", "--plot", plot).stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("index = 2", "a table of its own"),
        ("[x]\nindex = 2\nalbedo = 95\nroughness = 1", "x: albedo"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text)
    with pytest.raises(lidar_audit.InputError, match=message):
        lidar_audit.materials(tmp_path / "own.toml")
