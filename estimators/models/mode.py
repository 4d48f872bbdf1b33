"""A regression's mode is found by Newton's method with backtracking.

The bounds take the gradient there to be zero. SciPy's minimisers stall before it is, at the rounding error
of the energy, and they wake SciPy's BLAS threads, which disturb a timing.
"""

from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, option

from ..backends.numpy import OPS


class ModeNotFound(InputError):
    """Newton's method did not converge."""


def find_mode(model: Any) -> np.ndarray:
    """Return the point at which the energy of a `Regression` is least."""

    def energy(z: np.ndarray) -> float:
        with np.errstate(over="ignore"):
            return float(model.energy(OPS, model.arrays, z[None], None)[0])

    z = model.prior.center
    for _ in range(200):
        g = model.gradient(model.arrays, z[None], None)[0]
        try:
            step = model.gram(model.curvature(model.predictor(z))).solve(model.prior, g)
        except np.linalg.LinAlgError:
            break
        here, decrement, size = energy(z), float(g @ step), 1.0
        if abs(decrement) < 1e-13 * max(abs(here), 1):
            return z - step
        while energy(z - size * step) > here - 1e-4 * size * decrement and size > 1e-12:
            size /= 2
        z = z - size * step
    raise ModeNotFound(
        "The posterior's mode was not found: the features are badly scaled. "
        f"Use {option('standardize', True)}."
    )
