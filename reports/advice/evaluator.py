"""The evaluator times, profiles and fits any candidate on one problem."""

import copy
import math
import time
from collections.abc import Collection
from importlib import import_module
from statistics import median

import numpy as np

from gradnoise.datasets.errors import InputError, option
from gradnoise.estimators.backends import find_backend, framework
from gradnoise.estimators.backends.backend import Backend
from gradnoise.estimators.fitting.curvature import diagnose_scaling
from gradnoise.estimators.fitting.target import default_distance, find_target
from gradnoise.estimators.fitting.time_to_target import TimedFit, run_to_target
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.profiling.bias import Bias, profile_with_bias, with_second_point
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.profiler import FEWEST_TO_JUDGE, Profiler
from gradnoise.estimators.profiling.variance_components import variance_within
from gradnoise.estimators.refusals import backend_refusal, refuse
from gradnoise.estimators.rules.reparam import REPARAM
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.backend_choice import backends_for
from gradnoise.estimators.timing.sampler import interleave, summarize, wait_until_idle
from gradnoise.estimators.variational.point import Point

from ..options.config import Config
from ..options.names import resolve_names
from ..options.preparing import prepare
from ..results.backend_verdict import BackendTimes, BackendVerdict
from ..results.schema import Row
from ..running.timing import FEWEST_FOR_A_VERDICT, Effort
from ..wording import number
from .backend_comparison import time_backends
from .budget import Budget
from .candidates import AXES, Candidate, SearchSpace

BEATEN_BY = 0.5  # of the distance that fits race to. Less may be the ELBO's own sampling error
LEAST_FOR_A_PROCESS = 3.0  # seconds, to import the frameworks and time them
CHECKED_DRAWS = 2048


class TargetBeaten(Exception):
    """A fit has passed the best ELBO, which was therefore not the best."""

    def __init__(self, point: Point) -> None:
        self.point = point


class CandidateEvaluator:
    """It holds the problem and its best ELBO, and does all the measuring, within the budget."""

    def __init__(
        self,
        config: Config,
        pinned: Collection[str],
        budget: Budget,
        within: float | None,
        deadline: float = math.inf,
    ) -> None:
        """The first search for the target ends by the `deadline`."""
        estimator = resolve_names(config).estimator
        self.config, self.budget = config, budget
        plain = config.but(estimator=REPARAM, particles=1, sampling="full", batch_size=1, noise="iid")
        self.problem, start, _ = prepare(plain, True, min(budget.deadline(0.4), deadline))
        self.start = start
        self.space = SearchSpace(config, estimator, pinned, start)
        own = self.space.setup(self.space.grid(self.space.own)[0]) if self.space.own else start
        self.backends = backends_for(own, config.device, config.backend)
        if config.backend != "auto":
            refuse(backend_refusal(start.model, self.backend(config.backend).name))
        self.within = within or default_distance(start.family, start.model.d)
        self.trainers: dict[Candidate, Trainer] = {}
        self._variances = 0
        import_module("scipy.optimize")  # before the search's share of the time is set
        begin = time.perf_counter()
        # Rescaling has put the optimum near a standard Gaussian.
        self.set_target(Point.start(start.family, start.model.d, 1.0) if config.rescale else None, deadline)
        self.search_seconds = time.perf_counter() - begin

    def set_target(self, near: Point | None = None, deadline: float = math.inf) -> None:
        """Without a target there is no advice, so the search for it may take much of the time."""
        start = self.start
        self.budget.check()
        self.target = find_target(
            start.model,
            start.base,
            start.family,
            min(self.budget.deadline(0.6), deadline),
            self.within / 100,
            near,
            learning=self.problem.learning,
        )
        best = self.target.best
        self.points = {
            name: {"m": point.m, "packed": point.packed}
            for name, point in (("optimum", best.point), ("start", start.point))
        }
        self.scaling = diagnose_scaling(start.model, best.point) if best.converged else None
        self.first_gap = self.target.gap(start.point)
        if self.first_gap == math.inf:
            raise InputError(
                "The ELBO is not finite at the start or at the best q found. The log density must be "
                "finite and differentiable at every z."
            )
        if self.first_gap <= self.within and not best.converged:
            raise InputError(
                f"There was no time to find a better q than the start. Raise {option('budget')}."
            )
        if self.first_gap <= self.within:
            raise InputError(
                f"The start is already within {number(self.within)} nats of the best ELBO, so there is "
                f"nothing to race for. Give a smaller {option('within')}, or another start with "
                f"{option('at')}."
            )

    def as_in_library(self) -> "CandidateEvaluator":
        """Return the same problem and target, with q as NumPyro's and Pyro's guides hold it and start it."""
        old = self.start
        new = old.at(Point.start(old.family.factored, old.model.d)).but(coordinates="softplus")
        same_point = np.array_equal(old.m, new.m) and np.array_equal(old.packed, new.packed)
        if same_point and old.coordinates == new.coordinates and REPARAM.name in self.space.estimators:
            return self
        other = copy.copy(self)
        other.start, other.trainers, other.first_gap = new, {}, self.target.gap(new.point)
        other.space = SearchSpace(Config(None), REPARAM, (), new)
        return other

    def backend(self, name: str) -> Backend:
        return find_backend(name, self.config.dtype, self.config.device)

    def compile_seconds(self, backend: str) -> float:
        """Return the time that making another trainer on this backend may take."""
        made = [
            t.timed.compile_seconds + 2 * t.timed.second_step
            for c, t in self.trainers.items()
            if c.backend == backend
        ]
        return 1.5 * median(made or [0.0])

    def trainer(self, candidate: Candidate) -> Trainer:
        if candidate not in self.trainers:
            self.budget.check(self.compile_seconds(candidate.backend))
            trainer = Trainer.of(self.space.setup(candidate), self.backend(candidate.backend))
            self.trainers[candidate], _ = trainer, trainer.timed  # it is compiled now, within the budget
        return self.trainers[candidate]

    def step_time(self, candidate: Candidate) -> Estimate:
        trainer = self.trainer(candidate)
        self.budget.check(0.15 + 4 * trainer.timed.second_step)
        return trainer.timed.seconds_per_step()

    def time_here(self, candidate: Candidate, names: list[str]) -> BackendVerdict:
        """Time its step on each backend in this process alone, which can show only a large lead."""
        trainers = {name: self.trainer(candidate.but(backend=name)) for name in names}
        self.budget.check(7 * sum(trainer.timed.second_step + 0.05 for trainer in trainers.values()))
        samples = interleave({name: trainer.timed.work for name, trainer in trainers.items()}, rounds=5)
        return BackendVerdict.from_one_process(
            BackendTimes(
                name, summarize(samples[name]), first_step=Estimate(trainer.timed.first_step, math.nan)
            )
            for name, trainer in trainers.items()
        )

    def time_in_fresh_processes(self, candidate: Candidate, names: list[str]) -> list[Row]:
        """Use as many as the verdict needs and the budget allows. Return no rows if that is too few."""
        seconds = self.budget.left - 1
        if seconds < FEWEST_FOR_A_VERDICT * LEAST_FOR_A_PROCESS:
            return []
        axes = {name: getattr(candidate, name) for name in AXES if name != "backend"}
        if candidate.estimator == self.space.own:
            axes["estimator"] = self.config.estimator
        config = self.config.but(**axes, draws=CHECKED_DRAWS)
        effort = Effort(fewest=1, seconds=seconds, timing_calls=0)
        return time_backends(config, self.space.setup(candidate), names, effort, seconds)

    def variance(self, setup: Setup) -> Estimate:
        """Each call has its own seed."""
        seconds = min(self.budget.usable / 400, 0.5)
        self.budget.check(seconds)
        self._variances += 1
        seed = self.config.seed * 10_000 + self._variances
        return variance_within(setup, self._for_profiling(), seconds, seed)

    def bias(self, setup: Setup) -> Bias | None:
        profiler = Profiler.of(setup, self._for_profiling())
        affordable = self.budget.left / 60 / profiler.seconds_per_draw(1024)
        draws, seed = int(min(max(affordable, FEWEST_TO_JUDGE), 20_000)), self.config.seed
        return with_second_point(profile_with_bias(profiler, draws, seed), profiler, seed).bias

    def _for_profiling(self) -> Backend:
        """Any backend gives the same moments, and NumPy compiles nothing."""
        by_hand = "numpy" in self.space.template.model.backends and self.config.device == "cpu"
        return self.backend("numpy" if by_hand else framework(self.backends[0]))

    def run(
        self, candidate: Candidate, step_size: float, seed: int, limit: float, deadline: float
    ) -> TimedFit:
        trainer = self.trainer(candidate)
        self.budget.check(2 * trainer.timed.second_step)
        wait_until_idle()
        return run_to_target(trainer, step_size, seed, self.gap, self.first_gap, self.within, limit, deadline)

    def gap(self, point: Point) -> float:
        if (gap := self.target.gap(point)) < -BEATEN_BY * self.within:
            raise TargetBeaten(point)
        return gap

    def challenge_target(self, candidate: Candidate, fit: TimedFit, deadline: float) -> None:
        """A fit stops when it arrives, so it must be run on to show that the target is too low."""
        point = None
        for stage in self.trainer(candidate).stages(fit.step_size, fit.seed, max(int(4 * fit.steps), 500)):
            point = stage.point or point
            if time.perf_counter() > deadline:
                break
        if point:
            self.gap(point)
