"""A learned quadratic as a control variate (Geffner and Domke 2020), which takes no second derivatives.

The gradient at m + x is predicted as b + Hx, with H = diag(D) + UVᵀ. The prediction's mean and its
covariance with u are known, so subtracting any multiple of it adds no bias. After each estimate the
prediction is moved towards the gradients that the estimate computed, by least mean squares in the
coordinates of u. Its rates therefore do not depend on the model's units, and it needs no optimiser.
"""

import numpy as np

from ..arrays import Array, Arrays, times
from .rule import Draws, Estimator, Terms

RANK = 10
RATE = 0.05  # of b and D
SUBSPACE_RATE = 0.1  # of U
WEIGHT_RATE = 0.02  # of the two moments behind the weight
STABLE_SHARE = 0.2  # of the rate at which V would forget a direction as fast as noise enters it


def init(draws: Draws) -> Arrays:
    xp, d = draws.xp, len(draws.m)
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((d, min(RANK, d))))[0]
    U, zeros = xp.asarray(xp.constant(basis), dtype=draws.m.dtype), xp.zeros_like(draws.m)
    b, moments = draws.gradient_at_z[0].mean(0), {"cross": zeros.sum(), "square": zeros.sum()}
    return {"anchor": draws.m, "b": b, "D": zeros, "U": U, "V": xp.zeros_like(U), **moments}


def terms(draws: Draws) -> Terms:
    weight, g = _weight(draws), draws.gradient_at_z
    less_slope = g - weight * _slope(draws.state, draws.step)
    outer = less_slope - weight * _intercept(draws)
    return Terms(less_slope, outer, entropy=1.0, matrix=weight * _times_scale(draws)[None])


def update(draws: Draws) -> Arrays:
    xp, family, state = draws.xp, draws.family, draws.state
    x, u, U = draws.step[0], draws.u[0], state["U"]
    (particles, d), b, slope = x.shape, _intercept(draws), _slope(state, x)
    beyond_diagonal = draws.gradient_at_z[0] - b - state["D"] * x
    error = draws.gradient_at_z[0] - b - slope

    # The control variate c, and the noise that is left when all of it is subtracted, in m and in C.
    c = slope.mean(0), family.outer(xp, (b + slope) / particles, u) - _times_scale(draws)
    left = error.mean(0), family.outer(xp, error / particles, u)
    cross, square = (xp.dot(c[0], other[0]) + xp.dot(c[1], other[1]) for other in (left, c))

    # The mean of error·(C⁻ᵀu)ᵀ is the true mean Hessian less H.
    rate = STABLE_SHARE / (d + particles + 1)
    V = state["V"] + rate * family.solve(xp, draws.C, u, transpose=True).T @ (error @ U)
    # Oja's rule turns U towards the directions in which the gradient varies most.
    size = xp.dot(beyond_diagonal, beyond_diagonal)
    turn = beyond_diagonal.T @ (beyond_diagonal @ U) * (SUBSPACE_RATE / xp.where(size > 0, size, size + 1))
    turned = U + turn - U @ (U.T @ turn)
    turned = 1.5 * turned - 0.5 * turned @ (turned.T @ turned)  # a Newton step back to orthonormal columns
    variances = (draws.C * draws.C).reshape(d, -1).sum(1)
    return {
        "anchor": draws.m,
        "b": b + RATE * error.mean(0),
        "D": state["D"] + RATE * (error * x).mean(0) / variances,
        "U": turned,
        "V": V @ (U.T @ turned),
        "cross": state["cross"] + WEIGHT_RATE * (cross - state["cross"]),
        "square": state["square"] + WEIGHT_RATE * (square - state["square"]),
    }


def _slope(state: Arrays, x: Array) -> Array:
    """Hx."""
    return state["D"] * x + times(times(x, state["V"]), state["U"].T)


def _intercept(draws: Draws) -> Array:
    """The prediction at m, which has moved since b was learned."""
    return draws.state["b"] + _slope(draws.state, draws.m - draws.state["anchor"])


def _times_scale(draws: Draws) -> Array:
    """The free entries of HC."""
    D, U, V = (draws.state[name] for name in "DUV")
    return draws.family.multiply(
        draws.xp, draws.C, lambda W: D[:, None] * W + U @ (V.T @ W), lambda: D + (U * V).sum(1)
    )


def _weight(draws: Draws) -> Array:
    """E[c·g]/E[c·c] over the earlier steps, which is the multiple that would have left the least variance."""
    cross, square = draws.state["cross"], draws.state["square"]
    return draws.xp.clip(1 + cross / draws.xp.where(square > 0, square, square + 1), 0, 2)


LEARNED = Estimator("learned", terms, init=init, update=update, rival="taylor")
