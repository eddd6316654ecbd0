"""The jobs behind a study's cells. What cells share becomes one job."""

from typing import Any, NamedTuple

from lidar_audit.attacks.base import Purpose
from lidar_audit.attacks.mirage import Mirage
from lidar_audit.defences.base import Guard
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.poisoning.manifest import Manifest
from lidar_audit.records.recipe import Recipe
from lidar_audit.records.trigger import Trigger
from lidar_audit.study.cells import Measured, measure
from lidar_audit.study.defence_plan import DefencePlan
from lidar_audit.study.defending import Defender
from lidar_audit.study.evidence import Evidence
from lidar_audit.study.examining import examine
from lidar_audit.study.jobs import Job, Jobs, Stage
from lidar_audit.study.labs import OwnLab, Trained, detection_title, training_title
from lidar_audit.study.pace import Cost, Workload
from lidar_audit.study.plan import CellPlan, StudyPlan
from lidar_audit.study.site import AttackPlan, Site, favoured, placing_title
from lidar_audit.study.triggers import SurrogateTraining, bearing_on_trigger
from lidar_audit.study.variants import Variant
from lidar_audit.study.victims import VictimPlan

_SETS_THE_PACE = {
    "frames_per_step",
    "frames_at_once",
    "processes",
    "precision",
    "sampling",
    "windows",
}


class _Model(NamedTuple):
    job: Job
    title: str


class Graph:
    """`cells` has a job for each cell: its measurement or, for an external victim, its attack."""

    def __init__(self, plan: StudyPlan, site: Site) -> None:
        self._plan, self._jobs = plan, Jobs()
        self._add, self._workloads = self._jobs.add, dict[tuple[int, str], Workload]()
        self._site = self._add(_itself, site)  # It is large, and so is sent once.
        self._frames = len(site.train.outlines), len(site.val.outlines)
        self.cells = [self._cell(cell) for cell in plan.cells]
        self.jobs = self._jobs.in_order()

    def _cell(self, cell: CellPlan) -> Job:
        attack, victim = self._attack(cell.variant), self._plan.victims[cell.victim]
        if victim is None:
            return attack
        lab, stages = self._lab(victim), self._undefended(victim, cell.variant)
        arguments: tuple[object, ...] = lab, attack
        if defence := cell.defence:
            rehearsed = cell.rehearsed or cell.variant
            arguments += defence, self._attack(rehearsed), self._plan.trusted
            title = f"{defence.entry.known_as} against {cell.variant.title} on {victim.name}"
            stage = Stage("defence", title, self._defence_cost(victim, cell.variant, defence))
            stages += self._undefended(victim, rehearsed)
            stages = [self._add(_defend, *arguments, key=id(defence), after=stages, stage=stage)]
        margin = self._plan.spec.margin
        return self._add(_measure, margin, *arguments, key=id(cell), after=stages)

    def _undefended(self, victim: VictimPlan, variant: Variant) -> list[Job]:
        base, test = self._base(victim), self._manifest(variant, "test", self._plan.spec.base_seed)
        counting = Stage(
            "placing", f"count the points of {variant.title}", Cost(read=self._frames[1])
        )
        jobs = [
            self._test(victim, base),
            self._add(OwnLab.points_kept, self._lab(victim), test, stage=counting),
        ]
        for seed in variant.seeds:
            for poisoned in (False, True):
                model = self._fine_tuned(victim, variant, seed, poisoned)
                jobs += [self._test(victim, model), self._test(victim, model, variant, test)]
        return jobs

    def _attack(self, variant: Variant) -> Job:
        manifests = [self._manifest(variant, "training", seed) for seed in variant.seeds]
        manifests.append(self._manifest(variant, "test", self._plan.spec.base_seed))
        arguments = self._site, variant, self._trigger(variant)
        return self._add(_attack_plan, *arguments, key=variant, after=manifests)

    def _manifest(self, variant: Variant, purpose: Purpose, seed: int) -> Job:
        stage = Stage(
            "placing",
            placing_title(variant, purpose, seed),
            Cost(read=self._frames[purpose == "test"]),
        )
        arguments = self._site, variant, self._trigger(variant), purpose, seed
        return self._add(_manifest, *arguments, key=(variant.keys[purpose], seed), stage=stage)

    def _trigger(self, variant: Variant) -> Job | None:
        if not (attack := variant.to_optimise):
            return None
        training, seed = self._plan.surrogates[variant], self._plan.spec.base_seed
        plan, cars = training.plan, training.car_frames.dataset
        workload = self._workload(plan.final, plan.fine_tuning or Recipe(), (attack.target,))
        shown = sum(r.step_count(n) * r.frames_per_step for r, n in training.recipes())
        steps = shown / workload.recipe.frames_per_step
        stage = Stage("surrogate", "train the surrogate", Cost(workload, steps, models=2))
        source = self._add(_itself, training, key=id(training))
        surrogate = self._add(_surrogate, self._site, source, stage=stage if steps else None)

        own = bearing_on_trigger(attack)
        frames = own.optimisation.passes * min(own.optimisation.frames, len(cars))
        cost = Cost(workload, frames / workload.recipe.frames_per_step, 6 * self._frames[1])
        size = f"radius {own.radius:g}" if own.shape == "sphere" else "box"
        stage = Stage("trigger", f"optimise the trigger ({size}, seed {seed})", cost)
        arguments = self._site, source, surrogate, own
        return self._add(_trigger, *arguments, key=own.model_dump_json(), stage=stage)

    def _lab(self, victim: VictimPlan) -> Job:
        return self._add(OwnLab, victim, self._site, key=victim.name)

    def _base(self, victim: VictimPlan) -> _Model:
        recipe = victim.training
        title = f"train {victim.name}"
        stage = Stage("base model", title, self._training(victim, recipe)) if recipe else None
        return _Model(self._add(OwnLab.base, self._lab(victim), stage=stage), victim.name)

    def _fine_tuned(
        self, victim: VictimPlan, variant: Variant, seed: int, poisoned: bool
    ) -> _Model:
        poisoned &= bool(variant.attack.rate)
        own = poisoned or variant.attack.weighting == "equal"
        manifest = self._manifest(variant, "training", seed) if own else None
        title = training_title(victim.name, variant.title if poisoned else None, seed)
        kind = "poisoned model" if poisoned else "twin"
        stage = Stage(kind, f"train {title}", self._training(victim, victim.fine_tuning))
        arguments = self._lab(victim), self._base(victim).job, variant, seed, manifest, poisoned
        return _Model(self._add(_fine_tune, *arguments, key=(seed, poisoned), stage=stage), title)

    def _test(
        self,
        victim: VictimPlan,
        model: _Model,
        variant: Variant | None = None,
        triggers: Job | None = None,
    ) -> Job:
        frames = self._plan.triggered_frames[id(variant.entry)] if variant else self._frames[1]
        cost = Cost(
            self._workload(victim.start, victim.fine_tuning, victim.classes), detected=frames
        )
        stage = Stage("test", detection_title(model.title, variant.name if variant else None), cost)
        return self._add(OwnLab.test, self._lab(victim), model.job, triggers, stage=stage)

    def _training(self, victim: VictimPlan, recipe: Recipe) -> Cost:
        workload, frames = self._workload(victim.start, recipe, victim.classes), self._frames[0]
        return Cost(workload, recipe.step_count(frames), read=frames, models=1)

    def _defence_cost(self, victim: VictimPlan, variant: Variant, defence: DefencePlan) -> Cost:
        """As if each screen or repair trained once, and each guard took one pass of the model."""
        training, seeds = self._training(victim, victim.fine_tuning), len(variant.seeds)
        trains = seeds * (len(defence.of_kind(Guard)) < len(defence.parts))
        frames = self._frames[1] + self._plan.triggered_frames[id(variant.entry)]
        return Cost(training.workload, trains * training.steps, seeds * frames, 0, trains)

    def _workload(self, model: Blueprint, recipe: Recipe, classes: tuple[str, ...]) -> Workload:
        """Recipes that differ only in their length and rate share a measurement."""
        key = id(model), recipe.model_dump_json(include=_SETS_THE_PACE)
        if key not in self._workloads:
            self._workloads[key] = Workload(
                model, recipe, self._plan.train.holding(*classes).dataset
            )
        return self._workloads[key]


def _itself(value: object) -> object:
    return value


def _surrogate(site: Site, training: SurrogateTraining) -> Blueprint:
    return training.run(site.store, site.base_seed, site.device)


def _trigger(site: Site, training: SurrogateTraining, model: Blueprint, attack: Mirage) -> Trigger:
    return training.optimise(model, attack, site.val, site.store, site.base_seed, site.device)


def _manifest(
    site: Site, variant: Variant, trigger: Trigger | None, purpose: Purpose, seed: int
) -> Manifest:
    return site.manifest(variant.armed(trigger), purpose, seed)


def _attack_plan(site: Site, variant: Variant, trigger: Trigger | None) -> AttackPlan:
    return AttackPlan.of(site, variant.armed(trigger))


def _fine_tune(
    lab: OwnLab,
    base: Trained,
    variant: Variant,
    seed: int,
    manifest: Manifest | None,
    poisoned: bool,
) -> Trained:
    frames = favoured(variant.attack, manifest) if manifest else ()
    return lab.fine_tune(base, seed, manifest if poisoned else None, frames, variant.title)[0]


def _evidence(
    lab: OwnLab,
    attack: AttackPlan,
    defence: DefencePlan | None = None,
    rehearsed: AttackPlan | None = None,
    trusted: tuple[str, ...] = (),
) -> Evidence:
    evidence = examine(lab, attack)
    return (
        Defender(lab, rehearsed or attack, trusted).defend(evidence, defence)
        if defence
        else evidence
    )


def _defend(*arguments: Any) -> None:
    _evidence(*arguments)


def _measure(margin: float, lab: OwnLab, *arguments: Any) -> Measured:
    return measure(_evidence(lab, *arguments), lab.site.val, margin)
