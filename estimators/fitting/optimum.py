"""The q that maximises the ELBO within a family."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from ..measuring.moments import Estimate
from ..measuring.profiler import NonFiniteGradient
from ..models.model import Model
from ..models.regression import Regression
from ..setup import start
from ..variational.bases import GAUSSIAN, Base
from ..variational.families import DIAGONAL, Family
from .objective import Objective

TOLERANCE = 1e-4  # on the ELBO's gradient, in units of q's own standard deviations
# Cheap fits bring a sampled one most of the way: first with a diagonal C, and then in its own family.
FIRST_DRAWS, ROUGH_DRAWS = 64, 256
ROUGH_SLACK = 0.01  # nats
PATIENCE = 40  # iterations without progress: more than one round of L-BFGS
BARRIER = 1e30  # the loss where the model is not finite
Point = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Fit:
    m: np.ndarray
    C: np.ndarray
    elbo: Estimate
    converged: bool
    method: str


def optimum(
    model: Model,
    base: Base,
    family: Family,
    rounds: int = 30,
    kind: type[Objective] = Objective,
    slack: float = 0.0,
    deadline: float = math.inf,
    near: Point | None = None,
    draws: int = 4096,
) -> Fit:
    """The best q, by at most `rounds` rounds of L-BFGS on an objective of this `kind`.

    It has converged if the gradient is negligible or, given a `slack`, if the ELBO has stopped rising by that
    much. It has not if `time.perf_counter` passed `deadline` first, or if fresh draws disown its ELBO.
    The search begins `near` a point, if one is given. A regression has one optimum, and needs none.

    Under a Gaussian base every square root of a covariance gives the same q, so the dense family
    is given the triangular root.
    """
    objective, diagonal = kind(model, base, draws), family is DIAGONAL
    if quadratic := model.quadratic:
        C = _scale(quadratic.M, diagonal)
        return Fit(quadratic.center, C, objective.elbo(quadratic.center, C), True, "closed form")

    triangular = base is GAUSSIAN and not diagonal
    free = np.tri(model.d, dtype=bool) if triangular else family.pattern(model.d) > 0
    (m, C), whitener, stages = start(model.d), None, []
    if isinstance(model, Regression):  # from the Laplace approximation
        m = model.mode
        H = model.hessian(model.arrays, m[None, None], None)[0]
        C, whitener = _scale(H, diagonal), _scale(H, False) if diagonal else None
    elif near:
        m, C = near[0], np.linalg.qr(near[1].T)[1].T if triangular else near[1]
    else:
        stages.append((kind(model, base, FIRST_DRAWS, rough=True), np.eye(model.d, dtype=bool)))
    if not objective.exact:
        _check_finite(objective, m, C)
        if objective.draws >= 4 * max(ROUGH_DRAWS, 8 * model.d):
            stages.append((kind(model, base, ROUGH_DRAWS), free))

    for cheaper, entries in stages:
        *found, _ = _descend(cheaper, m, C, entries, whitener, rounds, _Watch(ROUGH_SLACK, deadline))
        if objective.elbo(*found).value > objective.elbo(m, C).value:
            m, C = found
    watch = _Watch(slack, deadline)
    m, C, converged = _descend(objective, m, C, free, whitener, rounds, watch)
    elbo, converged = objective.elbo(m, C), converged or watch.stalled
    method = "L-BFGS on " + (
        "quadrature" if objective.exact else f"the average over {objective.draws} fixed draws"
    )
    if watch.late and not converged:
        method += ", until its time ran out"
    elif converged and not objective.exact:
        fresh = objective.on_other_draws(seed=2).elbo(m, C)
        if not fresh.value > elbo.value - 5 * math.hypot(elbo.se, fresh.se) - ROUGH_SLACK > -math.inf:
            converged, method = False, f"{method}, whose ELBO does not hold on other draws"
    return Fit(m, C, elbo, converged, method)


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


def _check_finite(objective: Objective, m: np.ndarray, C: np.ndarray) -> None:
    finite = np.isfinite(np.column_stack(objective.sample(m, C))).all(1)
    if not finite.all():
        i = int(finite.argmin())
        z = np.array2string(m + C @ objective.u[i], precision=6, threshold=40, separator=", ")
        raise NonFiniteGradient(
            f"The fit cannot start: draw {i} gave a NaN or infinite gradient, at z = {' '.join(z.split())}. "
            "The log density must be finite and differentiable at every z."
        )


def _descend(
    objective: Objective,
    m: np.ndarray,
    C: np.ndarray,
    free: np.ndarray,
    whitener: np.ndarray | None,
    rounds: int,
    watch: _Watch,
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The best m and C found, and whether the gradient there is negligible.

    A sampled gradient errs by about 1/√draws, so a tenth of that is as good as zero. A kink in the density,
    or the nearly flat rotations of a dense C, can keep it from falling further.
    """
    tolerance = TOLERANCE if objective.exact else 0.1 / objective.draws**0.5
    aim, gradient = tolerance / 30, np.inf
    for _ in range(rounds):
        before = m, C
        m, C, gradient = _improve(objective, m, C, free, C if whitener is None else whitener, aim, watch)
        stuck = all(map(np.array_equal, before, (m, C)))
        if watch.stalled or watch.late or stuck or gradient < (aim if objective.exact else tolerance):
            break
    return m, C, bool(gradient < tolerance)


def _scale(precision: np.ndarray, diagonal: bool) -> np.ndarray:
    """The best C for a Gaussian target. The triangular one comes without inverting the precision."""
    if diagonal:
        return np.diag(np.diag(precision) ** -0.5)
    return np.tril(np.linalg.inv(np.linalg.cholesky(precision[::-1, ::-1])).T[::-1, ::-1])


def _improve(
    objective: Objective,
    m: np.ndarray,
    C: np.ndarray,
    free: np.ndarray,
    whitener: np.ndarray,
    aim: float,
    watch: _Watch,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Some L-BFGS steps in coordinates where q is standard: m + whitener·δ and C·T, with log T_ii free."""
    d = len(m)
    on_diagonal = np.eye(d, dtype=bool)[free]

    def unpack(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        T = np.zeros((d, d))
        T[free] = x[d:]
        np.fill_diagonal(T, np.exp(np.diag(T)))
        return m + whitener @ x[:d], T

    def loss(x: np.ndarray) -> tuple[float, np.ndarray]:
        location, T = unpack(x)
        if not np.isfinite(C @ T).all():
            return BARRIER, np.zeros_like(x)
        expected = objective.expected(location, C @ T)
        G = C.T @ expected.C
        if not np.triu(T, 1).any():
            log_det, G = x[d:][on_diagonal].sum(), G - np.diag(1 / np.diag(T))
        else:
            log_det, G = np.linalg.slogdet(T)[1], G - np.linalg.pinv(T).T
        G[np.diag_indices(d)] *= np.diag(T)
        value, gradient = expected.energy.value - log_det, np.concatenate([expected.m @ whitener, G[free]])
        if not (np.isfinite(value) and np.isfinite(gradient).all()):
            return BARRIER, np.zeros_like(x)
        return float(value), gradient

    def after_iteration(intermediate_result: Any) -> None:
        if watch.should_stop(first_log_det - intermediate_result.fun):
            raise StopIteration

    size, first_log_det = d + int(free.sum()), np.linalg.slogdet(C)[1]
    options = {"maxiter": 25, "maxcor": 25, "ftol": 0.0, "gtol": aim}
    with np.errstate(all="ignore"):
        result = scipy.optimize.minimize(
            loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options, callback=after_iteration
        )
    if result.fun >= BARRIER:
        return m, C, np.inf
    location, T = unpack(result.x)
    return location, C @ T, float(np.abs(result.jac).max())
