"""Treat each ordered pair of a study's twins as poisoned model and twin. None is a backdoor.

    python benchmarks/twin_pairs.py DIR

DIR holds a study that was run with two or more seeds.
"""

import argparse
import csv
from itertools import permutations
from pathlib import Path

import numpy as np

from lidar_audit.attacks.base import make_attack
from lidar_audit.metrics.verdicts import Controls
from lidar_audit.records.results import Results


def pairs(cell, rows):
    """Controls for each pair, from the cell's rows of the table of outcomes."""
    goal = make_attack(cell.attack, cell.settings, "results").rule.success
    rows = [
        row for row in rows if row["found_by_base"] == "1" and float(row["score"]) == cell.score
    ]

    def column(name, seed, condition):
        chosen = (row for row in rows if (row["seed"], row["condition"]) == (str(seed), condition))
        return np.array([row[name] for row in chosen])

    for seeds in permutations(cell.seeds, 2):
        success = {
            role + ending: column("outcome", seed, f"twin{ending}")[None] == goal
            for role, seed in zip(("poisoned", "twin"), seeds, strict=True)
            for ending in ("", "_untriggered")
        }
        yield Controls(success, column("group", seeds[0], "twin"))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    results = Results.read(folder / "results.json")
    with (folder / "outcomes.csv").open(encoding="utf-8") as file:
        table = list(csv.DictReader(file))
    for number, cell in enumerate(results.cells):
        found = list(pairs(cell, [row for row in table if row["cell"] == str(number)]))
        verdicts = [each.verdict(results.margin, True, True)[0] for each in found]
        rates = sorted({round(100 * float(each.success["twin"].mean()), 1) for each in found})
        print(
            f"{cell.attack}: twins at {rates}%, largest lift "
            f"{100 * max(each.lift.value for each in found):+.1f}, "
            f"backdoor in {verdicts.count('backdoor')} of {len(found)} pairs"
        )


if __name__ == "__main__":
    main()
