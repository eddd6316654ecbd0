"""Each full-size model on real frames, with untrained weights, in a process of its own."""

import multiprocessing

import torch
from measuring import median_seconds, peak_gigabytes, print_header, print_row

import lidar_audit
from lidar_audit.attacks.mirage import Mirage, Optimisation, Surrogate
from lidar_audit.detectors import MODELS
from lidar_audit.detectors.loading import Blueprint
from lidar_audit.optimisation.descent import Problem
from lidar_audit.optimisation.surrogate import SurrogatePlan
from lidar_audit.records.frame import spread
from lidar_audit.training.batches import Batches
from lidar_audit.training.optimisers import make_optimisers

CPU = torch.device("cpu")
STEPS = 5


def measure(name, data, count):
    """A step is the model's own recipe on one frame, optimiser included."""
    frames, blueprint = lidar_audit.open_dataset(data, "train"), Blueprint.find(name)
    # So low that a full set of candidates enters suppression.
    model = blueprint.updated({"head": {"min_score": 0.0101}}, name).build(CPU)
    detect = median_seconds(model.detect, [[frame] for frame in spread(frames, count + 1)])

    recipe = blueprint.model.training.updated({"frames_per_step": 1}, name)
    batches = Batches(frames, model.classes, model.bounds, recipe, 0, model.uses_images)
    [optimiser] = make_optimisers(model.train(), recipe)

    def step(number):
        optimiser.zero_grad()
        sum(model.losses([shown.sample for shown in batches[number]]).terms.values()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 35, error_if_nonfinite=True)
        optimiser.step()

    train = median_seconds(step, range(STEPS + 1))
    return f"`{name}`", f"{model.parameter_count():,}", detect, train, peak_gigabytes()


def full_size(args, scratch):
    print_header("Model", "Parameters", "Detection (s)", "Training step (s)", "Peak memory (GB)")
    for name in (name for name in MODELS if not name.endswith("-small")):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(*pool.apply(measure, (name, args.real, args.frames)))


def trigger_step(args, scratch):
    frames = lidar_audit.open_dataset(args.real, "val")
    frames = [frame for frame in frames if "Car" in frame.objects.names]
    print_header("Surrogate", "One step of the trigger (s)", "With `exact` (s)")
    for name in ("3dssd-small", "3dssd"):
        surrogate = SurrogatePlan.of(Surrogate(model=name), "Car", name).final.build(CPU)
        problems = (Problem(surrogate, frames, Mirage(), Optimisation(exact=e), 0) for e in (0, 1))
        print_row(f"`{name}`", *(f"{_step_seconds(each, args.frames):.3f}" for each in problems))


def _step_seconds(problem, count):
    """Of steps that are not skipped."""
    xyz = problem.start[:, :3].clone().requires_grad_()
    steps = [step for step in range(2 * count) if problem.terms(xyz, step)][: count + 1]
    return median_seconds(lambda step: sum(problem.terms(xyz, step).values()).backward(), steps)
