"""Regressions with an unknown noise scale: y ~ N(Xβ, sigma), where z is β and then log sigma."""

import math

import numpy as np

from ...arrays import Array, Arrays, Ops
from .posterior import Posterior, Rows, log_half_cauchy, log_normal, predict, pull_back


class NormalRegression(Posterior):
    def log_rows(self, xp: Ops, arrays: Arrays, z: Array, data: Arrays) -> Array:
        return log_normal(xp, data["y"], predict(z[..., :-1], data["X"]), z[..., -1:])

    def rows_gradient(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        errors = rows.data["y"] - predict(z[..., :-1], rows.data["X"])
        slopes, in_log_sigma = normal_slopes(errors, z[..., -1:], rows)
        return np.concatenate([pull_back(slopes, rows.data["X"]), in_log_sigma], -1)


def normal_slopes(errors: np.ndarray, log_sigma: np.ndarray, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """The weighted rows' gradient in each row's mean, and in log sigma."""
    slopes = errors * (rows.weights * np.exp(-2 * log_sigma))
    count = errors.shape[-1] if np.ndim(rows.weights) == 0 else rows.weights.sum(-1)
    return slopes, (np.einsum("...n,...n->...", slopes, errors) - count)[..., None]


class Earnings(NormalRegression):
    """Earnings in dollars against height in inches, with flat priors. Nothing is centred or scaled."""

    def __init__(self, name: str, height: np.ndarray, earn: np.ndarray) -> None:
        X = np.column_stack([np.ones_like(height), height])
        super().__init__(name, {"beta": (2,), "sigma": ()}, {"X": X, "y": earn})

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return z[..., -1]  # the Jacobian of a prior that is flat in sigma

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        g = np.zeros_like(z)
        g[..., -1] = 1
        return g

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        return {"beta": z[..., :-1], "sigma": xp.exp(z[..., -1])}


class Autoregression(NormalRegression):
    """Each value on the `lags` before it, with alpha and beta ~ N(0, 10) and sigma ~ half-Cauchy(2.5)."""

    def __init__(self, name: str, y: np.ndarray, lags: int) -> None:
        earlier = [y[lags - lag : -lag] for lag in range(1, lags + 1)]
        rows = {"X": np.column_stack([np.ones(len(y) - lags), *earlier]), "y": y[lags:]}
        super().__init__(name, {"alpha": (), "beta": (lags,), "sigma": ()}, rows)

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return log_normal(xp, z[..., :-1], 0.0, math.log(10)).sum(-1) + log_half_cauchy(xp, z[..., -1], 2.5)

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        return np.concatenate([-z[..., :-1] / 100, -np.tanh(z[..., -1:] - math.log(2.5))], -1)

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        return {"alpha": z[..., 0], "beta": z[..., 1:-1], "sigma": xp.exp(z[..., -1])}
