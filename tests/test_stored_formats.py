"""Files that users stored must open in every later version. The samples are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch

import lidar_audit
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.records.findings import Findings
from lidar_audit.records.results import Results
from lidar_audit.records.trigger import Trigger

FORMAT_1 = Path(__file__).parent / "formats" / "1"


def holds(whole, part):
    """Whether all of `part` is in `whole`, which may have gained keys."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part, strict=True))
    return whole == part


def test_a_model():
    path = FORMAT_1 / "model.safetensors"
    model = lidar_audit.load_detector("pointpillars-small", path, device="cpu")
    torch.testing.assert_close(dict(model.state_dict()), safetensors.torch.load_file(path))
    assert model.settings.point_channels == 4


@pytest.mark.parametrize("kind", [Findings, Manifest, Results, Trigger])
def test_manifests_results_and_triggers(kind, tmp_path):
    name = f"{kind.__name__.lower()}.json"
    stored = json.loads((FORMAT_1 / name).read_text())
    assert holds(kind.read(FORMAT_1 / name).model_dump(mode="json"), stored)
    (tmp_path / name).write_text(json.dumps(stored | {"format": 999}))
    with pytest.raises(lidar_audit.InputError, match="newer lidar-audit"):
        kind.read(tmp_path / name)


def test_a_stored_manifest_still_names_an_attack_and_stored_results_still_give_a_report(tmp_path):
    assert Manifest.read(FORMAT_1 / "manifest.json").make_attack().radius == 0.4
    shutil.copy(FORMAT_1 / "results.json", tmp_path)
    assert "planted a backdoor" in lidar_audit.write_report(tmp_path).read_text()
