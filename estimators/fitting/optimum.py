"""The q that maximises the ELBO within a family."""

from collections.abc import Callable
from dataclasses import dataclass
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
ROUGH_DRAWS = 256  # for a first fit, which brings a sampled one most of the way at little cost
BARRIER = 1e30  # the loss where the model is not finite
STOPPED_BY_CALLBACK = 99  # SciPy's status
# Asked after each iteration, with the objective and its ELBO up to a constant: should the search end here?
StopRule = Callable[[Objective, float], bool]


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
    stop: StopRule = lambda objective, elbo: False,
) -> Fit:
    """The best q, by at most `rounds` rounds of L-BFGS on an objective of this `kind`.

    Under a Gaussian base every square root of a covariance gives the same q, so the dense family
    is given the triangular root.
    """
    objective, diagonal = kind(model, base), family is DIAGONAL
    if quadratic := model.quadratic:
        C = _scale(quadratic.M, diagonal)
        return Fit(quadratic.center, C, objective.elbo(quadratic.center, C), True, "closed form")

    m, C = start(model.d)
    whitener = None
    if isinstance(model, Regression):  # from the Laplace approximation
        m = model.smoothness.center
        H = model.hessian(model.arrays, m[None, None], None)[0]
        C, whitener = _scale(H, diagonal), _scale(H, False) if diagonal else None
    free = np.tri(model.d, dtype=bool) if base is GAUSSIAN and not diagonal else family.pattern(model.d) > 0
    stopped = False
    if not objective.exact:
        _check_finite(objective, m, C)
        if objective.draws >= 4 * max(ROUGH_DRAWS, 8 * model.d):
            *rough, converged, stopped = _descend(
                kind(model, base, ROUGH_DRAWS), m, C, free, whitener, rounds, stop
            )
            if (converged or stopped) and np.isfinite(objective.elbo(*rough).value):
                m, C = rough
    m, C, converged, _ = _descend(objective, m, C, free, whitener, 0 if stopped else rounds, stop)
    how = "quadrature" if objective.exact else f"the average over {objective.draws} fixed draws"
    return Fit(m, C, objective.elbo(m, C), converged, f"L-BFGS on {how}")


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
    stop: StopRule,
) -> tuple[np.ndarray, np.ndarray, bool, bool]:
    """The best m and C found, whether they have converged, and whether `stop` ended the search.

    A sampled gradient errs by about 1/√draws, so a tenth of that is as good as zero. A kink in the density,
    or the nearly flat rotations of a dense C, can keep it from falling further.
    """
    tolerance = TOLERANCE if objective.exact else 0.1 / objective.draws**0.5
    aim, gradient, stopped = tolerance / 30, np.inf, False
    for _ in range(rounds):
        before = m, C
        m, C, gradient, stopped = _improve(
            objective, m, C, free, C if whitener is None else whitener, aim, stop
        )
        stuck = all(map(np.array_equal, before, (m, C)))
        if stopped or stuck or gradient < (aim if objective.exact else tolerance):
            break
    return m, C, bool(gradient < tolerance), stopped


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
    stop: StopRule,
) -> tuple[np.ndarray, np.ndarray, float, bool]:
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
        if stop(objective, first_log_det - intermediate_result.fun):
            raise StopIteration

    size, first_log_det = d + int(free.sum()), np.linalg.slogdet(C)[1]
    options = {"maxiter": 25, "maxcor": 25, "ftol": 0.0, "gtol": aim}
    with np.errstate(all="ignore"):
        result = scipy.optimize.minimize(
            loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options, callback=after_iteration
        )
    if result.fun >= BARRIER:
        return m, C, np.inf, False
    location, T = unpack(result.x)
    return location, C @ T, float(np.abs(result.jac).max()), result.status == STOPPED_BY_CALLBACK
