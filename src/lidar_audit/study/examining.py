"""Every model and test behind one undefended cell."""

from typing import Any

from lidar_audit.records.results import Condition, Role
from lidar_audit.study.evidence import Evidence, Trial
from lidar_audit.study.labs import Found, Lab, OwnLab
from lidar_audit.study.site import AttackPlan


def examine(lab: Lab[Any], plan: AttackPlan) -> Evidence:
    base = lab.base()
    found_by_base, trials = lab.detect(base, None), []
    for seed, manifest in plan.training.items():
        twin, _ = lab.fine_tune(base, seed, None, plan.favoured(seed))
        twin_clean = lab.detect(twin, None)
        model, exposure = lab.fine_tune(
            base, seed, manifest, plan.favoured(seed), plan.variant.title
        )
        clean = lab.detect(model, None)
        found: dict[Condition, Found] = {
            "poisoned_untriggered": clean,
            "poisoned": {**clean, **lab.detect(model, plan.test)},
            "twin_untriggered": twin_clean,
            "twin": {**twin_clean, **lab.detect(twin, plan.test)},
        }
        recorded: dict[Role, Found] = {}
        if (recordings := plan.variant.recordings) and isinstance(lab, OwnLab):
            scans = recordings.survey
            recorded = {"poisoned": lab.detect_in(model, scans), "twin": lab.detect_in(twin, scans)}
        trials.append(Trial(seed, exposure, found, recorded))
    val = lab.site.val.outlines
    return Evidence(lab.victim.name, plan, val, found_by_base, trials, lab.points_kept(plan.test))
