"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from helpers import TINY_VICTIM

import lidar_audit
from lidar_audit.study.defence_plan import DefencePlan
from lidar_audit.study.reading import read_study
from lidar_audit.study.variants import resolve_attacks
from lidar_audit.study.victims import VictimPlan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECORDS = ("results.md", "performance.md")  # whose commands take hours, on data that cannot ship


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


COMMANDS = {
    page.name: [
        shlex.split(line, comments=True)[1:]
        for block in blocks(page, "sh")
        for line in block.replace("\\\n", "").splitlines()
        if line.startswith("lidar-audit ")
    ]
    for page in PAGES
    if page.name not in RECORDS
}
SHORT = {
    "train": "training.steps=1 training.processes=1 training.frames_per_step=1 "
    "training.precision=float32 settings.bounds=[0,-8,-3,16,8,1]",
    "optimise": "surrogate.pretrain=false surrogate.fine_tuning.steps=1 optimisation.frames=2 "
    "optimisation.passes=1 optimisation.gate=50",
    "poison": "rate=0.2",
    "probe": "settings.bounds=[0,-8,-3,16,8,1]",
}


class PlannedError(Exception):
    pass


def resolve(spec, name, *_):
    """All of a study that can be checked without its data. Other tests run the bundled ones."""
    resolve_attacks(spec, name)
    for victim in spec.victim:
        VictimPlan.of(victim, name)
    for defence in spec.defence:
        DefencePlan.of(defence, name)
    raise PlannedError


@pytest.fixture(scope="module")
def home(scenes, tmp_path_factory):
    """A folder with all that the manual takes for granted."""
    folder = tmp_path_factory.mktemp("manual")
    (folder / "kitti").symlink_to(scenes)
    for name in ("pointpillars", "second"):
        torch.save(lidar_audit.load_detector(name).state_dict(), folder / f"{name}.pth")
    (folder / "model.pth").symlink_to("pointpillars.pth")
    (folder / "study.toml").write_text(blocks(ROOT / "docs/studies.md", "toml")[0])
    (folder / "my_attack.py").write_text(blocks(ROOT / "docs/attacks.md", "python")[0])
    (folder / "tiny.toml").write_text(TINY_VICTIM + '[[attack]]\nname = "roof-ball"\n')
    lidar_audit.run(folder / "tiny.toml", folder / "runs/mirage-sweep", data=scenes)
    return folder


@pytest.mark.parametrize("page", [page for page, commands in COMMANDS.items() if commands])
def test_commands(cli, home, page, monkeypatch):
    monkeypatch.chdir(home)
    for function in ("run_study", "forecast_study"):
        monkeypatch.setattr(f"lidar_audit.api.studies.{function}", resolve)
    for words in COMMANDS[page]:
        shutil.rmtree("scanned", ignore_errors=True)
        Path("model.safetensors").unlink(missing_ok=True)
        if words[0] in ("run", "demo"):
            with pytest.raises(PlannedError):
                print(cli(*words).stderr)
            continue
        result = cli(*words, *(f"--set={each}" for each in SHORT.get(words[0], "").split()))
        if words[0] == "probe":  # The weights are untrained.
            assert "the model finds none" in result.stderr
        else:
            assert result.exit_code in ((0, 1) if words[0] == "scan" else (0,)), result.stderr


@pytest.mark.parametrize("page", ["sweeps.md", "defences.md"])
def test_study_files(page, tmp_path):
    (tmp_path / "study.toml").write_text(blocks(ROOT / "docs" / page, "toml")[0])
    with pytest.raises(PlannedError):
        resolve(read_study(tmp_path / "study.toml", {"data.path": "kitti"}), page)


def test_python_examples(home, train_split, monkeypatch, capsys):
    """Those that define a plug-in are run where plug-ins are tested."""
    run = lidar_audit.run
    monkeypatch.chdir(home)
    monkeypatch.setattr(
        lidar_audit, "run", lambda _, *rest, **more: run("tiny.toml", *rest, **more)
    )
    exec(blocks(ROOT / "docs/reference.md", "python")[0], {})
    assert capsys.readouterr().out.startswith("roof-ball ")
    names = {"lidar_audit": lidar_audit, "points": train_split[0].points}
    exec(blocks(ROOT / "docs/detectors.md", "python")[0], names)
    assert names["found"].boxes.shape[1] == 7


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for file, _, anchor in re.findall(r"\]\((?!http)([^)#]*)(#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{file}#{anchor}"
