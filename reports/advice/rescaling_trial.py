"""Is rescaling worth what it costs? One plain configuration is raced with it and without."""

import sys
import time
from dataclasses import dataclass

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import framework
from gradnoise.estimators.timing.sampler import TIE

from .candidates import Candidate
from .evaluator import CandidateEvaluator, TargetBeaten
from .race import Entry, Race
from .screening import IMPORT_SECONDS

SHARE, SHARE_IF_BADLY_SCALED = 0.15, 0.4  # of the time that is left
PARTICLES = 4
LEAST_COST = 0.1  # Finding the curvature takes at least this share of the search for the best ELBO.


@dataclass(frozen=True)
class RescalingTrial:
    """This holds the race's two sides, and what the rescaling itself cost."""

    seconds: float  # to find the curvature, with any compiling
    plain: Entry | None  # None if it had no target to race to
    rescaled: Entry | None

    @property
    def wins(self) -> bool:
        """Rescaling wins if its fit, with that cost added, arrives sooner by more than a tie.

        A plain fit that missed the target was given longer than that.
        """
        if self.plain is None:
            return True
        if self.rescaled is None or not (self.rescaled.runs and self.plain.runs):
            return False
        own, other = self.rescaled.seconds, self.plain.seconds
        if own is None and other is None:
            return 10 * self.rescaled.rank_key[2] < self.plain.rank_key[2]  # by the gaps that were left
        taken = other.value if other else max(run.seconds for run in self.plain.search)
        far_off = other is None and self.plain.rank_key[2] > 10 * self.rescaled.runs[0].trace[0].gap
        return own is not None and (far_off or TIE * (self.seconds + own.value) < taken)


def try_rescaling(
    plain: CandidateEvaluator, fit_seconds: float | None
) -> tuple[RescalingTrial, CandidateEvaluator] | str:
    """Return the trial and the rescaled problem's evaluator, or why there was no trial.

    `fit_seconds` is the time of the best fit so far, if any has arrived.
    """
    budget, model = plain.budget, plain.start.model
    if fit_seconds and fit_seconds < LEAST_COST * plain.search_seconds:
        return "A fit without it already ends sooner than the curvature could be found."
    needed = plain.scaling is None or plain.scaling.is_bad
    deadline = budget.deadline(SHARE_IF_BADLY_SCALED if needed else SHARE)
    # Finding the curvature is a rough search for a full Gaussian, and the rescaled optimum is another.
    expected = plain.search_seconds * (1 if plain.start.family.complete else max(model.d / 50, 1))
    if time.perf_counter() + expected > deadline:
        return "Finding the curvature would take too much of the budget."
    try:
        rescaled = CandidateEvaluator(
            plain.config.but(rescale=True), plain.space.pinned, budget, plain.within, deadline
        )
    except InputError as error:
        return str(error)
    if not rescaled.target.best.converged:
        return "The search for the best ELBO did not converge after rescaling."
    seconds = rescaled.problem.rescaling_seconds
    if not plain.target.best.converged:
        return RescalingTrial(seconds, None, None), rescaled
    candidate = plain_candidate(plain, deadline)
    halfway = (time.perf_counter() + deadline) / 2
    with_it = _race(rescaled, candidate, (halfway - time.perf_counter()) / 3, halfway)
    limit = (deadline - time.perf_counter()) / 3
    if with_it.seconds:
        limit = min(2 * (seconds + with_it.seconds.value), 2.5 * limit)
    return RescalingTrial(seconds, _race(plain, candidate, limit, deadline), with_it), rescaled


def plain_candidate(evaluator: CandidateEvaluator, deadline: float) -> Candidate:
    """Choose the first estimator, with a few particles and the most rows, on its fastest backend."""
    if len(evaluator.backends) == 1:
        return evaluator.space.simplest(evaluator.backends[0], PARTICLES)
    times: dict[Candidate, float] = {}
    for name in evaluator.backends:
        wait = 0.0 if framework(name) in sys.modules else IMPORT_SECONDS
        if not times or time.perf_counter() + 2 * wait < deadline:
            candidate = evaluator.space.simplest(name, PARTICLES)
            times[candidate] = evaluator.step_time(candidate).value
    return min(times, key=times.__getitem__)


def _race(evaluator: CandidateEvaluator, candidate: Candidate, limit: float, deadline: float) -> Entry:
    while True:
        race = Race(evaluator)
        race.first_limit = limit
        try:
            race.enter(candidate, deadline)
            return race.entries[candidate]
        except TargetBeaten as beaten:
            evaluator.set_target(beaten.point)
