"""The triggers that `scan --self-test` plants and `probe` shows."""

from lidar_audit.attacks.base import Attack, make_attack
from lidar_audit.attacks.mirage import BUNDLED_TRIGGER, Mirage, read_trigger

_WITH_POINTS = ("random-sphere", "moba", "roof-ball", "badlidet")


def known_triggers() -> dict[str, Attack]:
    others = {name: make_attack(name, {}, name) for name in _WITH_POINTS}
    return {"mirage": Mirage().armed(read_trigger(BUNDLED_TRIGGER)), **others}
