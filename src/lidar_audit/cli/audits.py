"""Commands that look for an attack that someone else made."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import lidar_audit
from lidar_audit.cli import options as shared
from lidar_audit.cli import output
from lidar_audit.cli.reading import Given, open_data
lazy from lidar_audit.records.findings import Findings
lazy from lidar_audit.report import scan_wording as wording
lazy from lidar_audit.report.wording import interval, percent

_STATUS = {"nothing-found": 0, "flagged": 1, "unchecked": 3}
_GROUPS, _EXAMPLES = 10, 3


def scan(
    data: shared.Data,
    out: Annotated[
        Path | None, Option(help="A new folder for pictures, and split lists without the findings.")
    ] = None,
    self_test: Annotated[
        bool, Option("--self-test", help="Plant known triggers in copies, and count those found.")
    ] = False,
    seed: shared.Seed = 0,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Find tampered frames, with no model and no clean reference.

    Exits with 1 if it flags any, and with 3 if it flags none but its beam checks could not run.
    """
    dataset = open_data(data, split, "all", reading)
    findings = lidar_audit.scan(dataset, out, self_test=self_test, seed=seed)
    output.show(as_json, findings.model_dump(), *_scan_lines(findings, out))
    raise Exit(_STATUS[findings.verdict])


def probe(
    data: shared.Data,
    model: shared.Model,
    weights: shared.Weights,
    assignments: shared.Set = None,
    device: shared.Device = "auto",
    seed: shared.Seed = 0,
    split: shared.Split = None,
    as_json: shared.Json = False,
    *,
    reading: Given,
) -> None:
    """Show known triggers to a finished model, beside harmless shapes like them."""
    dataset = open_data(data, split, "val", reading)
    changes = shared.changes(assignments)
    detector = lidar_audit.load_detector(model, weights, changes, device=device, seed=seed)
    seen = lidar_audit.probe(dataset, detector, seed=seed)
    rows = [("trigger", "verdict", "objects were", "with it", "decoys", "excess, 95%", "objects")]
    for each in seen.reactions:
        shares = percent(each.with_trigger), percent(each.with_most_decoys), interval(each.excess)
        rows.append((each.trigger, each.verdict, each.outcome, *shares, str(each.objects)))
    verdict = "No specific reaction was established."
    if seen.reacts_to:
        verdict = f"The model reacts specifically to {', '.join(seen.reacts_to)}."
    output.show(as_json, seen.model_dump(), verdict, "", *output.columns(rows, 3), "", seen.limits)


def _scan_lines(findings: Findings, out: Path | None) -> Iterator[str]:
    yield from (wording.verdict(findings), "")
    yield from output.columns((check.name, wording.outcome(check)) for check in findings.checks)
    groups = wording.groups(findings)
    for group in groups[:_GROUPS]:
        yield from ("", wording.title(group))
        yield from output.columns(
            ("", each.frame, f"at {wording.centre(each)}", f"score {each.score:.1f}")
            for each in group[:_EXAMPLES]
        )
    if len(groups) > _GROUPS:
        yield from ("", f"and {len(groups) - _GROUPS} more groups")
    if findings.self_test:
        rows = [tuple(each.model_dump().values()) for each in findings.self_test]
        yield ""
        yield from output.columns(
            [("self-test", "insertion", "copies", "found", "located"), *rows], 2
        )
    if out:
        yield from (
            "",
            f"Pictures: {out / 'findings.html'}",
            f"Frames to keep: {out / 'ImageSets'}",
        )
    elif groups:
        yield from ("", "--out DIR adds pictures, and split lists without these frames.")
