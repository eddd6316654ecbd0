"""A study's victims and defences, with one table for each value of their lists."""

import re
from collections.abc import Callable
from typing import Any

from lidar_audit.defences.base import defence_kind
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.sweep import in_words
from lidar_audit.study.axes import variants
from lidar_audit.study.spec import EXTERNAL, DefenceSpec, VictimSpec
from lidar_audit.support.settings import Settings, Table

Family = list[tuple[str, Table]]
"""The tables that one table gives, each with the name that it goes by."""


def expanded(study: Table, where: str) -> Table:
    """What names a swept table then names all that it gives. An attack's settings stay lists."""
    study = dict(study)
    victims = _expand(study, "victim", "model", "name", lambda table: _victims(table, where))
    defences = _expand(study, "defence", "name", "label", lambda table: _defences(table, where))
    _expand(
        study, "attack", "name", "label", lambda table: [("", _renamed(table, "victims", victims))]
    )
    return _renamed(_renamed(study, "victims", victims), "defences", defences)


def _expand(
    study: Table, part: str, kind: str, title: str, family_of: Callable[[Table], Family]
) -> dict[str, list[str]]:
    """Replace the tables of `part`. Whatever is malformed is left for validation to name."""
    tables, names = study.get(part), dict[str, list[str]]()
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        return names
    study[part] = []
    for table in tables:
        several = isinstance(table.get(kind), list) and table[kind]
        for chosen in several or [table.get(kind)]:
            one, known_as = {**table, kind: chosen}, table.get(title) or chosen
            if not isinstance(chosen, str) or not isinstance(known_as, str):
                study[part].append(table)
                continue
            if several and table.get(title) and part != "attack":
                one[title] = f"{known_as}-{chosen}"
            for name, each in family_of(one):
                study[part].append(each)
                names.setdefault(known_as, []).append(name)
    return names


def _victims(table: Table, where: str) -> Family:
    name = table.get("name") or table["model"]
    if table["model"] == EXTERNAL:
        return [(name, table)]
    kinds = VictimSpec, Recipe, type(Blueprint.find(table["model"]).settings)
    family = []
    for at, each in variants(table, kinds, f"{where}: victim {name}"):
        own = re.sub(r"[^\w.]+", "-", f"{name} {in_words(at)}").strip("-")
        family.append((own, {**each, "name": own}) if at else (name, each))
    return family


def _defences(table: Table, where: str) -> Family:
    name = table.get("label") or table["name"]
    parts = table.get("parts") or []
    if not (isinstance(parts, list) and all(isinstance(p, dict) and "name" in p for p in parts)):
        return [(name, table)]
    kinds: tuple[type[Settings], ...] = (
        DefenceSpec,
        *(defence_kind(str(part["name"])) for part in parts or [table]),
    )
    numbered = {"parts": {str(k): part for k, part in enumerate(parts)}} if parts else {}
    family = []
    for at, each in variants(table | numbered, kinds, f"{where}: defence {name}"):
        each |= {"parts": list(each["parts"].values())} if parts else {}
        own = f"{name}, {in_words(at)}"
        family.append((own, {**each, "label": own}) if at else (name, each))
    return family


def _renamed(table: Table, key: str, names: dict[str, list[str]]) -> Table:
    listed: Any = table.get(key)
    if not (isinstance(listed, list) and all(isinstance(name, str) for name in listed)):
        return table
    return {**table, key: [new for name in listed for new in names.get(name, [name])]}
