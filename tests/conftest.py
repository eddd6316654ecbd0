import shutil
from pathlib import Path

import hypothesis
import pytest
from typer.testing import CliRunner

import lidar_audit
from lidar_audit.cli import app

SHARED = Path(__file__).resolve().parents[2] / "shared"

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "reference").is_dir():
        pytest.skip("needs the reference values and real data in ../shared, which cannot ship here")
    return SHARED


@pytest.fixture(scope="session")
def kitti_sample(shared):
    return shared / "data" / "kitti-sample"


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """20 train and 8 val frames, which no test may change."""
    folder = tmp_path_factory.mktemp("data") / "scenes"
    lidar_audit.simulate(folder, frames=28, seed=0)
    return folder


@pytest.fixture
def own_scenes(scenes, tmp_path):
    """A copy that the test may change."""
    return shutil.copytree(scenes, tmp_path / "scènes à moi")


@pytest.fixture(scope="session")
def train_split(scenes):
    return lidar_audit.open_dataset(scenes, "train")


@pytest.fixture(scope="session")
def cli():
    def invoke(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)

    return invoke


@pytest.fixture(scope="session")
def trigger_file():
    return Path(__file__).parent / "formats" / "1" / "trigger.json"
