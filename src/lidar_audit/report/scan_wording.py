"""What the terminal and the page say of a scan."""

from collections.abc import Sequence

from lidar_audit.records.findings import CheckRun, Finding, Findings


def verdict(findings: Findings) -> str:
    frames, flagged = f"{findings.frames:,}", len(findings.flagged_frames())
    of_all = f"{frames} frame" + "s" * (findings.frames != 1)
    if not flagged:
        caveat = {
            "unchecked": "But the beam checks, which are the strongest, could not judge them all.",
            "nothing-found": "A trigger that obeys the sensor and leaves labels alone can pass.",
        }
        return f"Nothing was flagged in {of_all}. {caveat[findings.verdict]}"
    certain = len({each.frame for each in findings.flagged if each.impossible})
    meaning = (
        f"In {certain:,} there are points that this sensor does not produce."
        if certain
        else "None is impossible, only unusual; about 1% of honest frames are too."
    )
    return f"Flagged {flagged:,} of {of_all} ({flagged / findings.frames:.1%}). {meaning}"


def outcome(check: CheckRun) -> str:
    if not check.ran:
        return f"did not run: {check.reason}"
    return "; ".join(filter(None, [f"flagged {check.flagged:,} of {check.frames:,}", check.reason]))


def groups(findings: Findings) -> list[list[Finding]]:
    """Worst first."""
    members: dict[int, list[Finding]] = {}
    for finding in findings.flagged:
        members.setdefault(finding.group, []).append(finding)
    return list(members.values())


def title(group: Sequence[Finding]) -> str:
    first, frames = group[0], len({each.frame for each in group})
    place = f"{first.place} a {first.near}" if first.near else "away from any label"
    return f"{first.check}, {place}: {frames:,} frame" + "s" * (frames != 1)


def centre(finding: Finding) -> str:
    return "({:.1f}, {:.1f}, {:.1f})".format(*finding.centre)
