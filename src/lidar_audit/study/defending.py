"""Running a defence against one attack on one victim."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lidar_audit.defences.base import Chosen, Guard, Repair, Screen, limit_for
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest, plan_manifest
from lidar_audit.records.exposure import Exposure
from lidar_audit.study.defence_plan import DefencePlan
from lidar_audit.study.evidence import Alarms, DefenceRun, Defended, Evidence, Trial
from lidar_audit.study.labs import OwnLab, Trained
from lidar_audit.study.site import AttackPlan
from lidar_audit.study.stages import defence as stages
from lidar_audit.study.stages.defence import CLEAN, TRIGGERED, TRUSTED, Case
from lidar_audit.study.stages.detection import read_detections
from lidar_audit.study.stages.training import EXPOSURE_FILE, MODEL_FILE


class Defender:
    def __init__(self, lab: OwnLab, rehearsed: AttackPlan, trusted: tuple[str, ...]) -> None:
        """A defence that learns from an attack is shown `rehearsed`."""
        self.lab, self.rehearsed, self.trusted = lab, rehearsed, trusted
        self.base = lab.base()

    def defend(self, undefended: Evidence, defence: DefencePlan) -> Evidence:
        """The defended model takes the poisoned one's place. The twin stays undefended."""
        shown = undefended.limited_to(defence.entry.objects)
        trials, runs = zip(*(self._trial(shown, t, defence) for t in shown.trials), strict=True)
        return replace(shown, trials=trials, defended=Defended(defence, shown, runs))

    def _trial(
        self, shown: Evidence, trial: Trial, defence: DefencePlan
    ) -> tuple[Trial, DefenceRun]:
        lab, plan = self.lab, shown.plan
        case, exposure, run = self._case(plan, trial.seed), trial.exposure, DefenceRun()
        title = (
            f"{defence.entry.known_as} against {plan.variant.entry.known_as} (seed {trial.seed})"
        )
        for screen in defence.of_kind(Screen):
            self._screen(title, screen, case, run)

        model, dropped = case.model, tuple(sorted(run.dropped))
        if (repairs := defence.of_kind(Repair)) or dropped:
            arguments = {"repairs": repairs, "dropped": dropped, "case": case}
            folder, record = self._run(f"train with {title}", stages.repairing, **arguments)
            model = replace(model, weights=folder / MODEL_FILE)
            run.seconds += record["seconds"]
            if record["retrained"]:
                counted = (file := folder / EXPOSURE_FILE).exists()
                exposure = Exposure.model_validate_json(file.read_bytes()) if counted else None

        if guards := defence.of_kind(Guard):
            folder, record = self._run(
                f"test behind {title}",
                stages.guarding,
                guards=guards,
                case=case,
                model=model,
                val=lab.val,
                ids=tuple(frame.id for frame in shown.val),
                triggers=plan.test,
                rehearsal=self._rehearsal() if defence.needs_rehearsal else None,
            )
            clean, triggered = (read_detections(folder / part) for part in (CLEAN, TRIGGERED))
            run.seconds_per_frame = record["seconds"]
            if (alarms := record["alarms"]) and not run.alarms:
                run.alarms = Alarms(*(np.array(alarms[k]) for k in (TRUSTED, CLEAN, TRIGGERED)))
        else:
            trained = Trained(title, model)
            clean, triggered = dict(lab.detect(trained, None)), dict(lab.detect(trained, plan.test))
        found = {**trial.found, "poisoned_untriggered": clean, "poisoned": {**clean, **triggered}}
        return Trial(trial.seed, exposure, found), run

    def _screen(self, title: str, chosen: Chosen, case: Case, run: DefenceRun) -> None:
        """Trusted frames that the attack left alone set the threshold, and are always kept."""
        _, record = self._run(f"screen with {title}", stages.screening, screen=chosen, case=case)
        ids, scores = np.array([*record["scores"]]), np.array([*record["scores"].values()])
        poisoned = np.isin(ids, [*case.manifest.frames])
        trusted = np.isin(ids, case.trusted) & ~poisoned
        screen = chosen.make()
        limit = screen.threshold
        if limit is None:
            limit = limit_for(screen.false_alarms, scores[trusted])
        run.dropped |= set(ids[(scores > limit) & ~trusted].tolist())
        run.seconds += record["seconds"]
        honest = ~poisoned & ~trusted
        run.alarms = run.alarms or Alarms(scores[trusted], scores[honest], scores[poisoned])

    def _case(self, plan: AttackPlan, seed: int) -> Case:
        lab, manifest, favoured = self.lab, plan.training[seed], plan.favoured(seed)
        model, _ = lab.fine_tune(self.base, seed, manifest, favoured)
        start, recipe = lab.start_from(self.base), lab.plan.fine_tuning
        data = lab.site.train.grouped(lab.plan.uses_images)
        return Case(start, model.blueprint, data, manifest, recipe, seed, favoured, self.trusted)

    def _rehearsal(self) -> tuple[Blueprint, Manifest]:
        other = self.rehearsed
        seed, trusted = next(iter(other.training)), self.lab.train.frames.only(self.trusted)
        triggers = plan_manifest(trusted, other.name, other.attack, "test", seed)
        return self._case(other, seed).model, triggers

    def _run(self, label: str, stage: Any, **arguments: Any) -> tuple[Path, Any]:
        folder = self.lab.store.run(label, stage, **arguments, device=self.lab.device)
        return folder, json.loads((folder / stages.RECORD_FILE).read_bytes())
