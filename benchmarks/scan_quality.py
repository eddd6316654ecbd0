"""What `scan` finds and what it flags wrongly, on poisoned copies of real frames.

    python benchmarks/scan_quality.py DATA [--split NAME] [--seeds N] [--only TEXT]

Each row poisons the data anew for every seed, and scans it as a user would. `careful` rounds the
new points as the file's are, and shuffles each scan. Use one frame for each source scan.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

import lidar_audit
from lidar_audit.attacks.base import make_attack
from lidar_audit.attacks.known import known_triggers
from lidar_audit.poisoning.manifest import Sensor
from lidar_audit.scanning.findings import conclude
from lidar_audit.scanning.planting import LOCATED, plant
from lidar_audit.scanning.scanner import Scanner, worst_score

PLATES = ("roof-ball-plate", "badlidet-plate", "badfusion-plate")


def cases():
    """Title, attack name, attack, rate, and whether it is careful and keeps the labels."""
    attacks = known_triggers() | {name: make_attack(name, {}, name) for name in PLATES}
    for name, attack in attacks.items():
        for rate, careful in ((0.15, False), (0.15, True), (0.005, True)):
            yield f"{name}, append{', careful' * careful}", name, attack, rate, careful, False
    changes = {
        "moba": [{"fixed_depth": 100}],  # 3 x 3 points
        "random-sphere": [{"copies": 1, "intensity": "scene"}],
    }
    for name, [change] in changes.items():
        attack = attacks[name].updated(change, name)
        yield f"{name} {change}, append, careful, labels kept", name, attack, 0.15, True, True
    for name in known_triggers():
        cast = attacks[name].updated({"insertion": "raycast"}, name)
        yield f"{name}, raycast", name, cast, 0.15, True, False
        if cast.label_edit.action != "keep":
            yield f"{name}, raycast, labels kept", name, cast, 0.15, True, True
    for goal in ("enlarge", "disappear", "farther"):
        attack = attacks["moba"].updated({"insertion": "raycast", "goal": goal}, "moba")
        yield f"moba to {goal}, raycast", "moba", attack, 0.15, True, False


def trial(frames, sensor, case, seed, known):
    """For each poisoned frame: found, located, found at 1% false alarms, and by saturation.

    The `known` centres were flagged in the clean data too, and do not count.
    """
    _, name, attack, rate, careful, labels_kept = case
    rng, frames, centres = np.random.default_rng(seed), list(frames), {}
    for index in rng.permutation(len(frames)):
        clean = frames[index]
        wanted = len(centres) < max(rate * len(frames), 1)
        if wanted and ("Car" in clean.objects.names or len(frames) == 1):
            cast = sensor if attack.insertion == "raycast" else None
            if copy := plant(clean, name, attack, cast, seed, careful):
                frame, centres[index] = copy
                points = rng.permutation(frame.points) if careful else frame.points
                objects = clean.objects if labels_kept else frame.objects
                frames[index] = replace(frame, points=points, objects=objects)
    scanner = Scanner(frames.__getitem__, len(frames))
    findings, spots = conclude(scanner, "", ""), scanner.spots(scanner.summaries)
    honest = np.setdiff1d(np.arange(len(frames)), list(centres))

    def beyond_one_percent(scores):
        allowed = len(honest) // 100
        return (
            scores
            > np.sort(np.r_[1 - 1e-9, scores[honest]] if not allowed else scores[honest])[
                -1 - allowed
            ]
        )

    caught = beyond_one_percent(np.array([worst_score(each) for each in spots]))
    screens = [{k: v for k, v in each.items() if k == "saturation"} for each in spots]
    screened = beyond_one_percent(np.array([worst_score(each) for each in screens]))
    rows = []
    for index, places in centres.items():
        own = [
            f.centre
            for f in findings.flagged
            if f.frame == frames[index].id and f.centre not in known
        ]
        gaps = np.linalg.norm(np.reshape(own, (-1, 1, 3)) - places, axis=2)
        rows.append([bool(own), (gaps <= LOCATED).any(), caught[index], screened[index]])
    flagged = findings.flagged_frames()
    return rows, sum(frames[k].id in flagged for k in honest), len(honest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    dataset = lidar_audit.open_dataset(arguments.data, arguments.split)
    frames = [dataset.as_recorded(index) for index in range(len(dataset))]
    scanner = Scanner(frames.__getitem__, len(frames))
    clean, survey = conclude(scanner, "", ""), scanner.sample.sensor
    print("Clean:", clean.verdict, [(f.frame, f.check, f.score) for f in clean.flagged])
    print("Did not run:", *scanner.reasons)
    print("| Trigger | Rate | Frames | Found | Located | At 1% | Saturation at 1% | False |")
    if len(frames) == 1:  # A lone sample has no image, so what its camera sees is a guess.
        frames = [replace(frames[0], camera=None)]
    known = {finding.centre for finding in clean.flagged}
    for case in cases():
        possible = (survey or case[2].insertion == "append") and (
            frames[0].camera or not case[2].edits_images
        )
        if arguments.only in case[0] and possible:
            sensor = survey and Sensor.of(survey.beams)
            trials = [trial(frames, sensor, case, seed, known) for seed in range(arguments.seeds)]
            rows, false, honest = zip(*trials, strict=True)
            rows = np.concatenate([np.reshape(each, (-1, 4)) for each in rows])
            cells = [case[0], f"{case[3]:.1%}", len(rows), *rows.sum(axis=0).astype(int)]
            print(
                "|",
                *(f"{cell} |" for cell in cells),
                f"{sum(false)} of {sum(honest)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
