"""NumPyro's and Pyro's own SVI cannot run every candidate, so the best one that they can run is raced too."""

from dataclasses import dataclass

import numpy as np

from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.models.rescaling import Rescaled
from gradnoise.estimators.rules.reparam import REPARAM
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import Family

from .candidates import Candidate
from .evaluator import CandidateEvaluator, TargetBeaten
from .race import FEWEST_SEEDS, Entry, Race

LARGEST_RESCALED = 30  # dimensions, since the snippet spells out a d × d matrix


@dataclass(frozen=True)
class Counterpart:
    """This is the best configuration that the model's library can run, with its raced step size."""

    program: Program
    entry: Entry
    family: Family
    rescaled: Rescaled | None
    in_turn: bool  # whether the library must take the particles one at a time
    points: np.ndarray  # values of z near the start and in the posterior, at which to check its objective


def program_of(evaluator: CandidateEvaluator) -> Program | None:
    model = evaluator.problem.original
    return model if isinstance(model, Program) else None


def find_counterpart(race: Race, plain: CandidateEvaluator, deadline: float) -> Counterpart | str:
    """Return the counterpart, or the reason that there is none.

    `plain` has the problem as it was given, and the race may have it rescaled.
    """
    try:
        return _race_in_library(race, plain, deadline)
    except TargetBeaten:
        if race.evaluator is plain:
            raise
        return "A fit of the model as it was given passed its best known ELBO, so there is no target for one."


def _race_in_library(race: Race, plain: CandidateEvaluator, deadline: float) -> Counterpart | str:
    program, leader = program_of(race.evaluator), race.ranked[0].candidate
    assert program is not None
    if reason := program.svi_refusal():
        return reason
    if plain.start.base is not GAUSSIAN:
        return f"{program.library} has no guide for the {plain.start.base.name} base."
    if (family := plain.start.family.factored).guide is None:
        return f"{program.library} has no guide for the {family.name} family."
    evaluator = race.evaluator if program.d <= LARGEST_RESCALED else plain
    if program.d > LARGEST_RESCALED and (evaluator.problem.rescaled or not evaluator.target.best.converged):
        return f"A rescaled guide is written out for up to {LARGEST_RESCALED} dimensions, and this has more."
    evaluator = evaluator.as_in_library()
    # The model's own plate decides the batch.
    batch = ("without-replacement", program.least_batch) if program.least_batch < program.n else ("full", 1)
    in_turn = not program.takes_particles_together(leader.particles)
    particles = int(min(leader.particles, program.most_particles_in_turn)) if in_turn else leader.particles
    wanted = Candidate(REPARAM.name, particles, *batch, "iid", leader.backend)

    own = Race(evaluator)
    arrived = [entry for entry in race.ranked if entry.seconds and evaluator is race.evaluator]
    alike = [entry for entry in arrived if entry.candidate.but(particles=particles) == wanted]
    if alike := [entry for entry in alike if not in_turn or entry.candidate.particles <= particles]:
        own.entries[alike[0].candidate] = alike[0]
    else:
        own.first_limit = max(race.limit(10), own.first_limit)
        own.enter(wanted, (deadline + own.evaluator.budget.deadline(0)) / 2, race.ranked[0].step_size)
    if own.ranked and len(own.ranked[0].finals) < FEWEST_SEEDS:
        own.finals(deadline, most_seeds=2 * FEWEST_SEEDS)
    if not own.ranked or not own.ranked[0].seconds:
        return f"No fit with {wanted.label}, which is what {program.library} offers, arrived in its time."
    entry, rescaled = own.ranked[0], evaluator.problem.rescaled
    if entry.candidate.particles > particles:
        in_turn = not program.takes_particles_together(entry.candidate.particles)
    return Counterpart(program, entry, evaluator.start.family, rescaled, in_turn, _trial_points(evaluator))


def _trial_points(evaluator: CandidateEvaluator) -> np.ndarray:
    """Return one draw from the start and three from the best q, in the model's own coordinates."""
    rescaled, random = evaluator.problem.rescaled, np.random.default_rng(0)
    points = [evaluator.start.point, *[evaluator.target.best.point] * 3]
    points = [rescaled.restore(point) for point in points] if rescaled else points
    return np.array([point.sample(random.standard_normal(point.width)) for point in points])
