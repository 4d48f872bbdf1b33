"""L-BFGS finds the q that maximises the ELBO within a family."""

import math
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..backends.numpy import OPS
from ..models.evaluation import lbfgs_pairs
from ..models.likelihoods.linear import Linear
from ..models.mode import ModeNotFound
from ..models.model import Model
from ..models.regression import Regression
from ..models.sparse_rows import column_squares
from ..models.survey import Survey
from ..profiling.profiler import NonFiniteGradient
from ..variational.bases import GAUSSIAN, Base
from ..variational.families import DIAGONAL, TRIANGULAR, Family
from ..variational.families.low_rank import LowRank
from ..variational.point import Point
from .elbo import Elbo
from .not_finite import check_finite_around
from .preconditioner import FIRST_FLOOR, LAST_FLOOR, Preconditioner
from .solution import Solution, Status

TOLERANCE = 1e-4  # on the ELBO's gradient, in units of q's own standard deviations
# Cheap fits bring a sampled one most of the way: first with a diagonal C, and then in its own family.
FIRST_DRAWS, ROUGH_DRAWS = 64, 256
ROUGH_SLACK = 0.01  # nats
PATIENCE = 40  # iterations without progress: more than one round of L-BFGS
BARRIER = 1e30  # the loss where the model is not finite


class _WarmUp(NamedTuple):
    """A warm-up is a cheap search, on fewer draws, that gives the real search its starting point."""

    objective: Elbo
    family: Family


class _Descent(NamedTuple):
    """A descent ends at a point, where the largest entry of the preconditioned gradient has this size."""

    point: Point
    gradient: float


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
) -> Solution:
    """Find the best q, by at most `rounds` rounds of L-BFGS on an ELBO of this `kind`.

    The search has converged if the gradient is negligible or, given a `slack`, if the ELBO has stopped rising
    by that much. It has not converged if `time.perf_counter` passed the `deadline` first, or if its ELBO is
    clearly lower on fresh draws.
    The search begins `near` a point, if one is given. A regression has one optimum, and needs none.
    With `learn`, the model's `free_parameters` are fitted along with q, and are in the result's point.

    Under a Gaussian base every square root of a covariance gives the same q, so the dense family
    is given the triangular root.
    """
    objective = kind(model, base, family, draws)
    if (quadratic := model.quadratic) and family.closed_form:
        point = Point(family, quadratic.center, family.best_for(quadratic.M))
        return Solution(point, objective.at(point), Status.CONVERGED, "closed form")

    searched = family.factored if base is GAUSSIAN else family
    point, whitener = Point.start(searched, model.d), None
    warm_ups: list[_WarmUp] = []
    if quadratic or (isinstance(model, Regression) and not model.matrix_free):  # start from Laplace's fit
        mode, H = _laplace(model)
        point = Point(searched, mode, searched.best_for(H))
        whitener = None if family.complete else Point(TRIANGULAR, mode, TRIANGULAR.best_for(H))
    elif isinstance(model, Regression) and (start := _diagonal_laplace(model, searched)):
        if isinstance(model, Linear) and family is DIAGONAL:
            return Solution(start, objective.at(start), Status.CONVERGED, "closed form")
        point = start
    elif near:
        C = near.packed if searched is family else np.linalg.qr(near.C.T).R.T
        point = Point(searched, near.m, C)
    else:
        warm_ups.append(_WarmUp(kind(model, base, DIAGONAL, FIRST_DRAWS, rough=True), DIAGONAL))
    point = replace(point, parameters=model.free_parameters if learn else None)
    if not objective.exact:
        _check_finite(objective, point)
        if objective.draws >= 4 * max(ROUGH_DRAWS, 8 * point.width):
            warm_ups.append(_WarmUp(kind(model, base, family, ROUGH_DRAWS), searched))

    for warm_up in warm_ups:
        stopping = _EarlyStopping(ROUGH_SLACK, deadline)
        rough = _descend(warm_up.objective, _in_family(point, warm_up.family), whitener, rounds, stopping)
        if objective.at(found := _in_family(rough.point, searched)).value > objective.at(point).value:
            point = found
    if objective.exact and isinstance(searched, LowRank):
        stopping = _EarlyStopping(ROUGH_SLACK / 10, deadline)
        point = _descend(objective, point, whitener, rounds, stopping, FIRST_FLOOR).point
    stopping = _EarlyStopping(slack, deadline)
    point, gradient = _descend(objective, point, whitener, rounds, stopping)
    if gradient < _tolerance(objective) or stopping.stalled:
        status = Status.CONVERGED
    else:
        status = Status.OUT_OF_TIME if stopping.late else Status.STOPPED_SHORT
    solution = _checked(objective, replace(point, family=family), status)
    if not (solution.converged or objective.exact or stopping.late):
        check_finite_around(model, solution.point)
    return solution


def _checked(objective: Elbo, point: Point, status: Status) -> Solution:
    """Make the solution of a search. If its ELBO is a sampled one, that must hold on fresh draws too."""
    elbo = objective.at(point)
    basis = "quadrature" if objective.exact else f"the average over {objective.draws} fixed draws"
    method = f"L-BFGS on {basis}"
    if status is Status.OUT_OF_TIME:
        method += ", until its time ran out"
    elif status is Status.CONVERGED and not objective.exact:
        fresh = objective.on_other_draws(seed=2).at(point)
        if not fresh.value > elbo.value - 5 * math.hypot(elbo.se, fresh.se) - ROUGH_SLACK > -math.inf:
            status, method = Status.OVERFITTED, f"{method}, whose ELBO does not hold on other draws"
    return Solution(point, elbo, status, method)


def check_model_is_not_to_blame(model: Model, base: Base, family: Family) -> None:
    """Call this after a fit has turned NaN. It raises an error if the cause is in a user's model."""
    if not model.built_in:
        best = optimum(model, base, family, slack=ROUGH_SLACK, draws=ROUGH_DRAWS)
        check_finite_around(model, best.point, fit_failed=True)


def _laplace(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Return the mode and the Hessian there, which make the Laplace approximation."""
    if quadratic := model.quadratic:
        return quadratic.center, quadratic.M
    assert isinstance(model, Regression)
    return model.mode, model.hessian(model.arrays, model.mode[None, None], None)[0]


def _diagonal_laplace(model: Regression, family: Family) -> Point | None:
    """Return a q at the mode, with spreads from the Hessian's diagonal, or None if no mode is found."""
    try:
        curvature = model.prior.precision + column_squares(
            model.X, model.curvature(model.predictor(model.mode))
        )
    except ModeNotFound:
        return None
    return Point(family, model.mode, family.from_diagonal(OPS, curvature**-0.5))


def _in_family(point: Point, family: Family) -> Point:
    """Move a point to or from the diagonal family, keeping only the diagonal of C."""
    if point.family is family:
        return point
    packed = family.from_diagonal(OPS, point.family.diagonal(OPS, point.packed))
    return replace(point, family=family, packed=packed)


@dataclass
class _EarlyStopping:
    """This ends a descent once the ELBO has stalled, or if one more iteration would pass the deadline."""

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
    for u, f, g in objective.samples(point):
        if not (finite := np.isfinite(f) & np.isfinite(g).all(1)).all():
            survey = Survey(objective.model, objective.base, point)
            why = survey.explain(point.sample(u[finite.argmin()]), "the q that it starts from")
            raise NonFiniteGradient(f"The fit cannot start. {why}")


def _tolerance(objective: Elbo) -> float:
    """Return the size below which the gradient is negligible.

    A sampled gradient errs by about 1/√draws, so a tenth of that is as good as zero. A kink in the density,
    or the nearly flat rotations of a dense C, can keep it from falling further.
    """
    return TOLERANCE if objective.exact else 0.1 / objective.draws**0.5


def _descend(
    objective: Elbo,
    point: Point,
    whitener: Point | None,
    rounds: int,
    stopping: _EarlyStopping,
    floor: float = LAST_FLOOR,
) -> _Descent:
    """Run rounds of L-BFGS, and precondition each round afresh at the point that the last one reached."""
    tolerance = _tolerance(objective)
    hurried = not objective.exact and stopping.deadline < math.inf  # It then stops once it has converged.
    aim, gradient = tolerance if hurried else tolerance / 30, np.inf
    point = replace(point, packed=point.family.off_saddle(point.packed))
    for _ in range(rounds):
        before = point
        with np.errstate(all="ignore"):  # on an improper posterior q's spread overflows
            preconditioner = Preconditioner(point, whitener, _parameter_units(objective, point), floor)
        point, gradient = _lbfgs_round(objective, preconditioner, aim, stopping)
        stuck = np.array_equal(before.m, point.m) and np.array_equal(before.packed, point.packed)
        if stopping.stalled or stopping.late or stuck or gradient < (aim if objective.exact else tolerance):
            break
    return _Descent(point, gradient)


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


def _lbfgs_round(
    objective: Elbo, preconditioner: Preconditioner, aim: float, stopping: _EarlyStopping
) -> _Descent:
    """Take some steps of L-BFGS, and stop early if the gradient falls below the `aim`."""
    first_log_det = preconditioner.origin.log_det

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        point = preconditioner.point(x)
        if not (np.isfinite(point.packed).all() and math.isfinite(log_det := point.log_det)):
            return BARRIER, np.zeros_like(x)
        expected = objective.expected(point)
        in_C = expected.C - point.family.entropy_gradient(OPS, point.packed)
        value = expected.energy.value - (log_det - first_log_det)
        gradient = preconditioner.gradient(x, expected.m, in_C, objective.parameter_gradient(point))
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return BARRIER, np.zeros_like(x)
        return float(value), gradient

    def after_iteration(intermediate_result: Any) -> None:
        if stopping.should_stop(first_log_det - intermediate_result.fun):
            raise StopIteration

    options = {
        "maxiter": 25,
        "maxcor": lbfgs_pairs(len(preconditioner.origin.m), preconditioner.size),
        "ftol": 0.0,
        "gtol": aim,
    }
    with np.errstate(all="ignore"):
        result = scipy.optimize.minimize(
            loss,
            np.zeros(preconditioner.size),
            jac=True,
            method="L-BFGS-B",
            options=options,
            callback=after_iteration,
        )
    if result.fun >= BARRIER:
        return _Descent(preconditioner.origin, np.inf)
    return _Descent(preconditioner.point(result.x), float(np.abs(result.jac).max()))
