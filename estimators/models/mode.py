"""A regression's mode, by Newton's method with backtracking.

The bounds take the gradient there to be zero. SciPy's minimisers stall before it is, at the rounding error
of the energy, and they wake SciPy's BLAS threads, which disturb a timing.
"""

from typing import Any

import numpy as np
import scipy

from gradnoise.datasets.errors import InputError

from ..backends.numpy import OPS
from .sparse_rows import column_squares

MOST_ITERATIONS = 2000  # of conjugate gradients, in one Newton step


class ModeNotFound(InputError):
    """Newton's method did not converge."""


def find_mode(model: Any) -> np.ndarray:
    """Of a `Regression`."""

    def energy(z: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(model.energy(OPS, model.arrays, z[None], None)[0])

    z = model.prior.center
    for _ in range(200):
        g = model.gradient(model.arrays, z[None], None)[0]
        try:
            step = _newton_step(model, z, g)
        except np.linalg.LinAlgError:
            break
        here, decrement, size = energy(z), float(g @ step), 1.0
        if abs(decrement) < 1e-13 * max(abs(here), 1):
            return z - step
        while energy(z - size * step) > here - 1e-4 * size * decrement and size > 1e-12:
            size /= 2
        z = z - size * step
    raise ModeNotFound(
        "The posterior's mode was not found: the features are badly scaled. Use --standardize."
    )


def _newton_step(model: Any, z: np.ndarray, g: np.ndarray) -> np.ndarray:
    if not model.lean:
        return np.linalg.solve(model.hessian(model.arrays, z[None, None], None)[0], g)
    X, c, curvature = model.X, model.prior.precision, model.curvature(model.predictor(z))
    shape, diagonal = (model.d, model.d), c + column_squares(X, curvature)
    operator = scipy.sparse.linalg.LinearOperator
    step, unfinished = scipy.sparse.linalg.cg(
        operator(shape, lambda v: c * v + (curvature * (X @ v)) @ X, dtype=float),
        g,
        rtol=1e-6,
        maxiter=MOST_ITERATIONS,
        M=operator(shape, lambda v: v / diagonal, dtype=float),
    )
    if unfinished:
        raise np.linalg.LinAlgError
    return step
