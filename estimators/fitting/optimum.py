"""The q that maximises the ELBO within a family."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from ..backends.numpy import OPS
from ..models.evaluation import lbfgs_pairs
from ..models.likelihoods.linear import Linear
from ..models.mode import ModeNotFound
from ..models.model import Model
from ..models.regression import Regression
from ..models.sparse_rows import column_squares
from ..profiling.moments import Estimate
from ..profiling.profiler import NonFiniteGradient
from ..variational.bases import GAUSSIAN, Base
from ..variational.families import DIAGONAL, TRIANGULAR, Family
from ..variational.families.low_rank import LowRank
from ..variational.point import Point
from .chart import FIRST_FLOOR, LAST_FLOOR, Chart
from .elbo import Elbo
from .not_finite import check_finite_around

TOLERANCE = 1e-4  # on the ELBO's gradient, in units of q's own standard deviations
# Cheap fits bring a sampled one most of the way: first with a diagonal C, and then in its own family.
FIRST_DRAWS, ROUGH_DRAWS = 64, 256
ROUGH_SLACK = 0.01  # nats
PATIENCE = 40  # iterations without progress: more than one round of L-BFGS
BARRIER = 1e30  # the loss where the model is not finite


@dataclass(frozen=True, eq=False)
class Fit:
    point: Point
    elbo: Estimate
    converged: bool
    method: str
    ran_out_of_time: bool = False

    @property
    def m(self) -> np.ndarray:
        return self.point.m

    @property
    def C(self) -> np.ndarray:
        return self.point.C

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """What `--at` reads."""
        return self.point.arrays


def optimum(
    model: Model,
    base: Base,
    family: Family,
    rounds: int = 30,
    kind: type[Elbo] = Elbo,
    slack: float = 0.0,
    deadline: float = math.inf,
    near: Point | None = None,
    draws: int = 4096,
    learn: bool = False,
) -> Fit:
    """The best q, by at most `rounds` rounds of L-BFGS on an ELBO of this `kind`.

    It has converged if the gradient is negligible or, given a `slack`, if the ELBO has stopped rising by that
    much. It has not if `time.perf_counter` passed `deadline` first, or if fresh draws disown its ELBO.
    The search begins `near` a point, if one is given. A regression has one optimum, and needs none.
    With `learn`, the model's `free_parameters` are fitted along with q, and are in the result's point.

    Under a Gaussian base every square root of a covariance gives the same q, so the dense family
    is given the triangular root.
    """
    objective = kind(model, base, family, draws)
    if (quadratic := model.quadratic) and family.closed_form:
        point = Point(family, quadratic.center, family.best_for(quadratic.M))
        return Fit(point, objective.at(point), True, "closed form")

    searched = family.factored if base is GAUSSIAN else family
    point, whitener = Point.start(searched, model.d), None
    stages: list[tuple[Elbo, Family]] = []
    if quadratic or (isinstance(model, Regression) and not model.matrix_free):  # start from Laplace's fit
        mode, H = _laplace(model)
        point = Point(searched, mode, searched.best_for(H))
        whitener = None if family.complete else Point(TRIANGULAR, mode, TRIANGULAR.best_for(H))
    elif isinstance(model, Regression) and (start := _diagonal_laplace(model, searched)):
        if isinstance(model, Linear) and family is DIAGONAL:
            return Fit(start, objective.at(start), True, "closed form")
        point = start
    elif near:
        C = near.packed if searched is family else np.linalg.qr(near.C.T).R.T
        point = Point(searched, near.m, C)
    else:
        stages.append((kind(model, base, DIAGONAL, FIRST_DRAWS, rough=True), DIAGONAL))
    point = replace(point, parameters=model.free_parameters if learn else None)
    if not objective.exact:
        _check_finite(objective, point)
        if objective.draws >= 4 * max(ROUGH_DRAWS, 8 * point.width):
            stages.append((kind(model, base, family, ROUGH_DRAWS), searched))

    for cheaper, within in stages:
        found = _descend(cheaper, _moved(point, within), whitener, rounds, _Watch(ROUGH_SLACK, deadline))[0]
        if objective.at(found := _moved(found, searched)).value > objective.at(point).value:
            point = found
    if objective.exact and isinstance(searched, LowRank):
        point = _descend(objective, point, whitener, rounds, _Watch(ROUGH_SLACK / 10, deadline), FIRST_FLOOR)[
            0
        ]
    watch = _Watch(slack, deadline)
    point, converged = _descend(objective, point, whitener, rounds, watch)
    point = replace(point, family=family)
    elbo, converged = objective.at(point), converged or watch.stalled
    method = "L-BFGS on " + (
        "quadrature" if objective.exact else f"the average over {objective.draws} fixed draws"
    )
    if watch.late and not converged:
        method += ", until its time ran out"
    elif converged and not objective.exact:
        fresh = objective.on_other_draws(seed=2).at(point)
        if not fresh.value > elbo.value - 5 * math.hypot(elbo.se, fresh.se) - ROUGH_SLACK > -math.inf:
            converged, method = False, f"{method}, whose ELBO does not hold on other draws"
    if not (converged or objective.exact or watch.late):
        check_finite_around(model, point)
    return Fit(point, elbo, converged, method, watch.late and not converged)


def check_model_is_not_to_blame(model: Model, base: Base, family: Family) -> None:
    """After a fit has turned NaN, raise the error that says so if the cause is in a user's model."""
    if not model.built_in:
        best = optimum(model, base, family, slack=ROUGH_SLACK, draws=ROUGH_DRAWS)
        check_finite_around(model, best.point, fit_failed=True)


def _laplace(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The mode, and the Hessian there."""
    if quadratic := model.quadratic:
        return quadratic.center, quadratic.M
    assert isinstance(model, Regression)
    return model.mode, model.hessian(model.arrays, model.mode[None, None], None)[0]


def _diagonal_laplace(model: Regression, family: Family) -> Point | None:
    """The mode, with the spreads that the Hessian's diagonal gives. It is None if the mode is not found."""
    try:
        curvature = model.prior.precision + column_squares(
            model.X, model.curvature(model.predictor(model.mode))
        )
    except ModeNotFound:
        return None
    return Point(family, model.mode, family.from_diagonal(OPS, curvature**-0.5))


def _moved(point: Point, family: Family) -> Point:
    """To or from the diagonal family."""
    if point.family is family:
        return point
    packed = family.from_diagonal(OPS, point.family.diagonal(OPS, point.packed))
    return replace(point, family=family, packed=packed)


@dataclass
class _Watch:
    """Ends a descent once the ELBO has stalled, or if one more iteration would pass the deadline."""

    slack: float
    deadline: float
    last_call: float = field(default_factory=lambda: time.perf_counter())
    best: float = -math.inf
    idle: int = 0
    stalled: bool = False
    late: bool = False

    def should_stop(self, elbo: float) -> bool:
        self.best, self.idle = (elbo, 0) if elbo > self.best + self.slack else (self.best, self.idle + 1)
        self.stalled = self.slack > 0 and self.idle > PATIENCE
        now = time.perf_counter()
        self.late, self.last_call = 2 * now - self.last_call > self.deadline, now
        return self.stalled or self.late


def _check_finite(objective: Elbo, point: Point) -> None:
    for number, (u, f, g) in enumerate(objective.samples(point)):
        if (finite := np.isfinite(f) & np.isfinite(g).all(1)).all():
            continue
        z = np.array2string(point.sample(u[finite.argmin()]), precision=6, threshold=40, separator=", ")
        i = number * objective.piece + int(finite.argmin())
        raise NonFiniteGradient(
            f"The fit cannot start: draw {i} gave a NaN or infinite gradient, at z = {' '.join(z.split())}. "
            "The log density must be finite and differentiable at every z."
        )


def _descend(
    objective: Elbo,
    point: Point,
    whitener: Point | None,
    rounds: int,
    watch: _Watch,
    floor: float = LAST_FLOOR,
) -> tuple[Point, bool]:
    """The best point found, and whether the gradient there is negligible.

    A sampled gradient errs by about 1/√draws, so a tenth of that is as good as zero. A kink in the density,
    or the nearly flat rotations of a dense C, can keep it from falling further.
    """
    tolerance = TOLERANCE if objective.exact else 0.1 / objective.draws**0.5
    aim, gradient = tolerance / 30, np.inf
    point = replace(point, packed=point.family.off_saddle(point.packed))
    for _ in range(rounds):
        before = point
        with np.errstate(all="ignore"):  # on an improper posterior q's spread overflows
            chart = Chart(point, whitener, _parameter_units(objective, point), floor)
        point, gradient = _improve(objective, chart, aim, watch)
        stuck = np.array_equal(before.m, point.m) and np.array_equal(before.packed, point.packed)
        if watch.stalled or watch.late or stuck or gradient < (aim if objective.exact else tolerance):
            break
    return point, bool(gradient < tolerance)


def _parameter_units(objective: Elbo, point: Point) -> np.ndarray:
    """Return for each `param` value a step that changes the ELBO by about a nat.

    That is the inverse root of its curvature, which is estimated from a few finite differences of the
    gradient. The second pass takes its steps in the units of the first.
    """
    if point.parameters is None:
        return np.zeros(0)
    count, slope = len(point.parameters), objective.parameter_gradient(point)
    units, signs = np.ones(count), np.random.default_rng(0).choice([-0.5, 0.5], (4, count))
    directions = np.eye(count) if count <= len(signs) else signs
    for _ in range(2):
        moved = [replace(point, parameters=point.parameters + 1e-4 * units * each) for each in directions]
        changes = np.array([objective.parameter_gradient(each) - slope for each in moved])
        curvature = 1e4 * units * np.linalg.norm(changes, axis=0)
        units = units * np.where(curvature > 0, np.clip(curvature**-0.5, 1e-4, 1e4), 1)
    return units


def _improve(objective: Elbo, chart: Chart, aim: float, watch: _Watch) -> tuple[Point, float]:
    """Some L-BFGS steps, and the largest entry of the gradient after them."""
    first_log_det = chart.origin.log_det

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        point = chart.point(x)
        if not (np.isfinite(point.packed).all() and math.isfinite(log_det := point.log_det)):
            return BARRIER, np.zeros_like(x)
        expected = objective.expected(point)
        in_C = expected.C - point.family.entropy_gradient(OPS, point.packed)
        value, gradient = (
            expected.energy.value - (log_det - first_log_det),
            chart.gradient(x, expected.m, in_C, objective.parameter_gradient(point)),
        )
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return BARRIER, np.zeros_like(x)
        return float(value), gradient

    def after_iteration(intermediate_result: Any) -> None:
        if watch.should_stop(first_log_det - intermediate_result.fun):
            raise StopIteration

    options = {
        "maxiter": 25,
        "maxcor": lbfgs_pairs(len(chart.origin.m), chart.size),
        "ftol": 0.0,
        "gtol": aim,
    }
    with np.errstate(all="ignore"):
        result = scipy.optimize.minimize(
            loss, np.zeros(chart.size), jac=True, method="L-BFGS-B", options=options, callback=after_iteration
        )
    if result.fun >= BARRIER:
        return chart.origin, np.inf
    return chart.point(result.x), float(np.abs(result.jac).max())
