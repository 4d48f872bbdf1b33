"""Before the race: the variance's parts and a step's cost, which together predict untried configurations."""

import math
import sys
import time
from contextlib import suppress

import numpy as np
import scipy

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import framework
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.profiler import NonFiniteGradient
from gradnoise.estimators.profiling.variance_components import VarianceComponents, measure_components
from gradnoise.estimators.sampling import row_share

from ..wording import number
from .candidates import Candidate
from .evaluator import CandidateEvaluator

WORST_SCORE_RACED = 8.0  # times the best score
IMPORT_SECONDS = 3.0  # allowed for importing a framework and compiling a first step


class StepCostModel:
    """Seconds a step for one estimator on one backend, timed at the corners and bilinear in between."""

    def __init__(self, evaluator: CandidateEvaluator, cells: list[Candidate], deadline: float) -> None:
        self.times: dict[Candidate, float] = {}
        self.complete = False
        for full in (True, False):
            group = [c for c in cells if (c.sampling == "full") == full]
            # The largest cells are slow to time, and their cost is nearly linear.
            rows = evaluator.space.template.model.width if full else 1024
            group = [
                c for c in group if c.particles <= max(min(2**20 // rows, 64), 4) and c.batch_size <= 1024
            ] or group[:1]
            ends = [{min(v), max(v)} for v in zip(*((c.particles, c.batch_size) for c in group), strict=True)]
            for cell in group:
                if cell.particles in ends[0] and cell.batch_size in ends[1]:
                    if self.times and time.perf_counter() > deadline:
                        return
                    self.times[cell] = evaluator.step_time(cell).value
        self.complete = True

    def __call__(self, c: Candidate) -> float:
        """Infinite where nothing like it was timed."""
        known = {k: t for k, t in self.times.items() if (k.sampling == "full") == (c.sampling == "full")}
        if not known:
            return math.inf
        design = np.array([_features(k) / t for k, t in known.items()])
        # Of terms that the corners cannot tell apart, blame the one that grows fastest.
        scales = design.max(0) * [1.0, 0.99, 0.99, 0.98]
        return float(_features(c) @ (scipy.optimize.nnls(design / scales, np.ones(len(known)))[0] / scales))


def _features(c: Candidate) -> np.ndarray:
    return np.array([1.0, c.particles, c.batch_size, c.particles * c.batch_size])


class Screening:
    """It makes the shortlist for the race, and keeps each result at once, since time may run out."""

    def __init__(self, evaluator: CandidateEvaluator) -> None:
        self.evaluator, self.space = evaluator, evaluator.space
        self.splits: dict[tuple[str, str], VarianceComponents] = {}  # by estimator and point
        self.backend = ""
        self.shortlist: list[Candidate] = []
        self.left_out = dict(self.space.left_out)  # estimators and backends, with the reason
        self.unfinished: list[str] = []

    def test_own_for_bias(self) -> None:
        """A biased estimator could win by passing through the target on its way elsewhere."""
        if (own := self.space.own) is None:
            return
        for point, where in self.evaluator.points.items():
            bias = self.evaluator.bias(self.space.setup(self.space.grid(own)[0], **where))
            if bias and bias.detected:
                self.left_out[own] = (
                    f"It is biased: at the {point} its mean is {number(bias.z)} standard errors "
                    f"from the {bias.reference} gradient."
                )
                return

    def measure_variance_components(self, deadline: float) -> None:
        space = self.space
        for point, where in self.evaluator.points.items():
            for name in space.estimators:
                if name in self.left_out:
                    continue
                if self.splits and name != space.own and time.perf_counter() > deadline:
                    if point == "optimum":
                        self._skip(name)
                    continue
                cell = space.grid(name)[0]
                optional = name not in (space.own, next(iter(space.estimators)))
                if optional and not space.allows(cell.but(sampling="full", batch_size=1)):
                    self.left_out[name] = f"One full-batch gradient of {name} would take too much memory."
                    continue
                setup = space.setup(cell, sampling=space.scheme, **where)
                try:
                    self.splits[name, point] = measure_components(
                        setup, lambda s, _: self.evaluator.variance(s)
                    )
                except NonFiniteGradient as error:
                    if not self.splits or name == space.own:
                        raise
                    self.left_out[name] = str(error)

    def _skip(self, name: str) -> None:
        self.left_out[name] = "There was no time for it."
        self.unfinished.append(name)

    def predict(self, c: Candidate, point: str = "optimum") -> Estimate | None:
        split = self.splits.get((c.estimator, point))
        if split is None or c.noise != self.space.noise:
            return None
        return split.predict(c.particles, row_share(self.space.template.model.n, c.sampling, c.batch_size))

    def score(self, c: Candidate, seconds: float, point: str = "optimum") -> float:
        """Seconds a step × √variance.

        A fit's steps lie between a constant, if noise is negligible, and a multiple of the variance. The
        root picks the particles that double a step's cost, which is within a factor of 2 at either extreme.
        """
        variance = self.predict(c, point)
        if variance is None or seconds == math.inf:
            return math.inf
        plain = self.predict(c.but(estimator=next(iter(self.space.estimators))), point) or variance
        # Once the noise is a thousandth of the plain estimator's, removing the rest gains nothing.
        return seconds * math.sqrt(variance.value + variance.se + 1e-3 * plain.value)

    def choose(self, deadline: float) -> None:
        """The backend on which the first estimator scores best, and each estimator's best cell there."""
        first, *others = [name for name in self.space.estimators if (name, "optimum") in self.splits]
        _, anchor, costs = self._best_backend(first, deadline)
        self.backend, self.shortlist = anchor.backend, [anchor]
        scores = {anchor: [self.score(anchor, costs(anchor), point) for point in self.evaluator.points]}
        for name in others:
            if name in self.left_out:
                continue
            cells = self.space.grid(name, self.backend)
            cell = min(cells, key=lambda c: self.score(c, costs(c)))
            seconds = costs(cell)
            if self._ratio(cell, seconds, scores[anchor]) <= WORST_SCORE_RACED or name == self.space.own:
                if time.perf_counter() > deadline and name != self.space.own:
                    self._skip(name)
                    continue
                cell, seconds = self._with_overhead(cell, cells, costs)
            ratio = self._ratio(cell, seconds, scores[anchor])
            if ratio > WORST_SCORE_RACED and name != self.space.own:
                self.left_out[name] = (
                    f"Its time a step × √variance is at least {number(ratio, 2)} times {first}'s."
                )
            else:
                scores[cell] = [self.score(cell, seconds)]
        rivals = sorted(list(scores)[1:], key=lambda c: (c.estimator != self.space.own, scores[c][0]))
        self.shortlist += rivals

    def _ratio(self, c: Candidate, seconds: float, standard: list[float]) -> float:
        """Its score ÷ the first estimator's, at whichever point that is least."""
        pairs = zip(self.evaluator.points, standard, strict=True)
        return min((self.score(c, seconds, p) / s for p, s in pairs if 0 < s < math.inf), default=1.0)

    def _with_overhead(
        self, cell: Candidate, cells: list[Candidate], costs: StepCostModel
    ) -> tuple[Candidate, float]:
        """What an estimator adds to a step is timed once, and taken to be the same in every cell."""
        seconds = self.evaluator.step_time(cell).value
        if self.space.grows_with_dimension(cell.estimator):  # its cost grows with the rows too
            return cell, seconds
        extra = max(seconds - costs(cell), 0.0)
        best = min(cells, key=lambda c: self.score(c, costs(c) + extra))
        return best, costs(best) + extra

    def _best_backend(self, estimator: str, deadline: float) -> tuple[float, Candidate, StepCostModel]:
        trials: list[tuple[float, Candidate, StepCostModel]] = []
        for name in self.evaluator.backends:
            needed = 0.0 if framework(name) in sys.modules else IMPORT_SECONDS
            if trials and time.perf_counter() + needed > deadline:
                self._skip(name)
                continue
            try:
                self.evaluator.backend(name)
            except InputError as error:  # a framework without GPU support
                if not trials and name == self.evaluator.backends[-1]:
                    raise
                self.left_out[name] = str(error)
                continue
            cells = self.space.grid(estimator, name)
            costs = StepCostModel(self.evaluator, cells, deadline)
            score, best = min(((self.score(c, costs(c)), c) for c in cells), key=lambda pair: pair[0])
            trials.append((score, best, costs))
            if not costs.complete:
                self.unfinished.append(name)
        return min(trials, key=lambda trial: trial[0])

    def measured(self, c: Candidate) -> Estimate | None:
        """The variance at the optimum, drawn directly, as a check on the prediction."""
        with suppress(NonFiniteGradient):
            return self.evaluator.variance(self.space.setup(c, **self.evaluator.points["optimum"]))
        return None
