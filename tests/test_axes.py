"""Lists in a study file."""

from collections import Counter

import pytest

import lidar_audit
from lidar_audit import InputError
from lidar_audit.study.reading import read_study
from lidar_audit.study.variants import resolve_attacks

VICTIM = 'data.path = "d"\n[[victim]]\nmodel = "pointpillars-small"\n'


@pytest.fixture
def read(tmp_path):
    def spec_of(text, **changes):
        (tmp_path / "study.toml").write_text(text)
        return read_study(tmp_path / "study.toml", changes)

    return spec_of


def test_a_setting_that_takes_a_list_is_swept_by_a_list_of_lists(read):
    attack = """[[attack]]
    name = "random-sphere"
    sources = ["Cyclist", "Van"]
    box_size = [[1, 2, 3], [4, 5, 6]]
    at_test.copies = [1, 2]
    """
    *swept, control = resolve_attacks(read(VICTIM + attack), "study")
    assert [(v.attack.box_size, v.attack.at_test["copies"]) for v in swept] == [
        *(((1, 2, 3), 1), ((1, 2, 3), 2), ((4, 5, 6), 1), ((4, 5, 6), 2))
    ]
    assert {variant.attack.sources for variant in swept} == {("Cyclist", "Van")}
    assert swept[1].place.at == {"box_size": [1, 2, 3], "at_test.copies": 2}
    assert control.place is None


def test_victims_attacks_and_defences_are_swept_and_keep_their_references(read):
    spec = read(
        """data.path = "d"
        defences = ["set"]
        [[victim]]
        name = "v"
        model = ["pointpillars-small", "second-small"]
        fine_tuning = { betas = [0.9, 0.99], augmentation.paste.Car = [5, 15] }
        [[victim]]
        model = "voxelnet-small"
        [[attack]]
        name = ["moba", "roof-ball"]
        victims = ["v"]
        [[defence]]
        name = "set"
        parts = [{ name = "clutter" }, { name = "quantisation", step = [0.1, 0.2] }]
        [[defence]]
        name = "rotation"
        """
    )
    names = [f"v-{m}-small-Car-{n}" for m in ("pointpillars", "second") for n in (5, 15)]
    assert [victim.known_as for victim in spec.victim] == [*names, "voxelnet-small"]
    assert spec.victim[1].fine_tuning == {
        "betas": [0.9, 0.99],
        "augmentation": {"paste": {"Car": 15}},
    }
    assert [(a.name, a.victims) for a in spec.attack] == [("moba", names), ("roof-ball", names)]
    assert [(d.known_as, d.parts[1].step) for d in spec.defence] == [
        ("set, step 0.1", 0.1),
        ("set, step 0.2", 0.2),
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("radius = [1, 1]", "radius: a value is listed twice"),
        ("radius = [1, -1]", "radius: Input should be greater"),
        ("radiu = [1, 2]", "did you mean 'radius'"),
        ("\n".join(f"{k} = {[*range(1, 101)]}" for k in ("points", "budget", "copies")), "limit"),
    ],
)
def test_bad_lists_are_refused(read, settings, message):
    with pytest.raises(InputError, match=message):
        resolve_attacks(read(f'{VICTIM}[[attack]]\nname = "random-sphere"\n{settings}'), "study")


def test_the_papers_grid_shares_what_it_can_and_a_dry_run_writes_nothing(scenes, tmp_path):
    changes = {
        "victim.model": "pointpillars-small",
        "attack.surrogate": {"model": "3dssd-small", "simulate": 2},
        "attack.enforce_budget": False,
        "attack.rate": [k / 10 for k in range(1, 9)],  # The paper's poison none of 20 frames.
    }
    forecast = lidar_audit.forecast("mirage-sweep", tmp_path / "out", changes, data=scenes)
    kinds, models = Counter(stage.kind for stage in forecast.stages), 3 * 321
    assert forecast.cells == 321 and not any(tmp_path.iterdir())
    assert [kinds[k] for k in ("base model", "surrogate", "trigger", "twin")] == [1, 1, 10, 3]
    assert kinds["poisoned model"] == models
    assert kinds["test"] == 1 + 3 * (1 + 40 + 1) + 2 * models
    assert forecast.bytes > models * 4 * 157_704 and forecast.seconds > 0
