"""The triggers that `scan --self-test` plants and `probe` shows."""

from lidar_audit.attacks.base import Attack, make_attack
from lidar_audit.attacks.mirage import BUNDLED_TRIGGER, Mirage, read_trigger

_WITH_POINTS = ("random-sphere", "moba", "roof-ball", "badlidet")


def known_triggers(in_images_too: bool = False) -> dict[str, Attack]:
    names = [*_WITH_POINTS, *["badfusion"] * in_images_too]
    others = {name: make_attack(name, {}, name) for name in names}
    return {"mirage": Mirage().armed(read_trigger(BUNDLED_TRIGGER)), **others}
