import pytest

from lidar_audit.study.fingerprint import source_digest
from lidar_audit.study.store import Store

calls = []


def echo(folder, snapshot, *, text):
    calls.append(text)
    (folder / "text").write_text(text)
    if text == "fragile" and not snapshot.exists():
        snapshot.write_text("halfway")
        raise KeyboardInterrupt


@pytest.fixture
def store(tmp_path):
    calls.clear()
    return Store(tmp_path / "store")


def test_a_stage_runs_once_for_each_set_of_arguments(store):
    folders = [store.run("echo", echo, text=text) for text in "aba"]
    assert calls == ["a", "b"]
    assert [(folder / "text").read_text() for folder in folders] == list("aba")


def test_a_damaged_entry_is_made_again(store):
    (store.run("echo", echo, text="a") / "text").write_text("b")
    assert (Store(store.root).run("echo", echo, text="a") / "text").read_text() == "a"


def test_an_interrupted_stage_leaves_its_snapshot_and_nothing_else(store):
    with pytest.raises(KeyboardInterrupt):
        store.run("echo", echo, text="fragile")
    assert [path.suffix for path in store.root.glob("*echo*")] == [".snapshot"]
    folder = store.run("echo", echo, text="fragile")
    assert list(store.root.glob("*echo*")) == [folder]


def test_an_argument_that_cannot_be_keyed_is_refused(store):
    with pytest.raises(TypeError, match="cannot be keyed"):
        store.run("echo", echo, text=object())


def test_the_source_digest_follows_imports_and_nothing_else(tmp_path, monkeypatch):
    package = tmp_path / "digest_sample"
    package.mkdir()
    for name, text in {
        "__init__": "",
        "main": "from . import used",
        "used": "import digest_sibling",
        "idle": "",
    }.items():
        (package / f"{name}.py").write_text(text)
    (tmp_path / "digest_sibling.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    before = source_digest("digest_sample.main")
    (package / "idle.py").write_text("x = 1")
    assert source_digest("digest_sample.main") == before
    (tmp_path / "digest_sibling.py").write_text("x = 1")
    assert source_digest("digest_sample.main") != before
