"""What a defence stopped, and what it cost."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import mannwhitneyu

from lidar_audit.defences.base import limit_for
from lidar_audit.metrics.intervals import difference
from lidar_audit.records.defence import DefenceEffect, Detection
from lidar_audit.study.evidence import Alarms, Defended, Evidence
from lidar_audit.study.scoring import RANGES, ApScorer

_FALSE_ALARMS = 0.01


def defence_effect(evidence: Evidence, defended: Defended, scorer: ApScorer) -> DefenceEffect:
    before, runs, controls = defended.undefended, defended.runs, evidence.controls
    remaining = controls.success["poisoned"].astype(float) - controls.success["twin"]
    suppressed = evidence.found_by_base & ~before.still_found("poisoned")

    def ap_lost(band: tuple[float, float] | None) -> dict[str, float]:
        old, new = (
            scorer.mean([t.found["poisoned_untriggered"] for t in each.trials], evidence.val, band)
            for each in (before, evidence)
        )
        return {name: old[name] - new[name] for name in old}

    poisoned = [evidence.plan.training[trial.seed].frames for trial in evidence.trials]
    caught = sum(len(run.dropped & set(ids)) for run, ids in zip(runs, poisoned, strict=True))
    paces = [run.seconds_per_frame for run in runs if run.seconds_per_frame is not None]
    return DefenceEffect(
        parts=[part.model_dump() for part in defended.defence.parts],
        undefended_cell=-1,  # until the cells are numbered
        val_frames=len(evidence.val),
        undefended=float(hits.mean())
        if (hits := before.controls.success["poisoned"]).size
        else None,
        remaining=difference(remaining, controls.groups),
        suppressed=int(suppressed.sum()),
        recovered=int((suppressed & evidence.still_found("poisoned")).sum()),
        ap_lost=ap_lost(None),
        ap_lost_by_range={name: ap_lost(band) for name, band in RANGES.items()},
        detection=_detection([run.alarms for run in runs if run.alarms]),
        dropped_poisoned=caught,
        dropped_clean=sum(len(run.dropped) for run in runs) - caught,
        seconds=float(np.mean([run.seconds for run in runs])),
        seconds_per_frame=float(np.mean(paces)) if paces else None,
    )


def _detection(seeds: Sequence[Alarms]) -> Detection | None:
    seeds = [each for each in seeds if all(map(len, each))]
    if not seeds:
        return None
    rows = []
    for trusted, clean, poisoned in seeds:
        limit, wins = limit_for(_FALSE_ALARMS, trusted), mannwhitneyu(poisoned, clean).statistic
        rows.append(
            [np.mean(poisoned > limit), np.mean(clean > limit), wins / poisoned.size / clean.size]
        )
    rate, false_alarms, auroc = np.mean(rows, axis=0)
    trusted_frames, clean_frames, poisoned_frames = map(len, seeds[0])
    return Detection(
        rate=rate,
        false_alarms=false_alarms,
        auroc=auroc,
        trusted_frames=trusted_frames,
        clean_frames=clean_frames,
        poisoned_frames=poisoned_frames,
    )
