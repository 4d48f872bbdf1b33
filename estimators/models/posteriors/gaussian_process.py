"""Counts whose log rate is a Gaussian process: f = chol(K)·w with w ~ N(0, I), and k ~ Poisson(e^f)."""

import math

import numpy as np
from scipy import special

from ...arrays import Array, Arrays, Ops
from .posterior import Posterior, log_half_normal, log_normal, pick

SHAPE, RATE, JITTER = 25.0, 4.0, 1e-10  # rho ~ Gamma(SHAPE, RATE), and alpha ~ half-normal(2)


class GaussianProcessCounts(Posterior):
    """z is log rho, log alpha and w. K = alpha²·exp(−(x − x′)²/2rho²) + JITTER·I."""

    backends = ("jax", "torch")
    needs_float64 = "factorises a matrix that is singular in float32"

    def __init__(self, name: str, x: np.ndarray, counts: np.ndarray) -> None:
        rows = {"place": np.arange(len(x)), "k": counts, "log_factorial": special.gammaln(counts + 1)}
        shared = {"distances": np.subtract.outer(x, x) ** 2 / 2, "jitter": JITTER * np.eye(len(x))}
        super().__init__(name, {"rho": (), "alpha": (), "w": (len(x),)}, rows, **shared)

    @property
    def width(self) -> int:
        return self.d + 4 * self.n**2

    def _log_rates(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        log_rho, log_alpha = z[..., 0, None, None], z[..., 1, None, None]
        K = xp.exp(2 * log_alpha - arrays["distances"] * xp.exp(-2 * log_rho)) + arrays["jitter"]
        return (xp.cholesky(K) * z[..., None, 2:]).sum(-1)

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        rho = SHAPE * z[..., 0] - RATE * xp.exp(z[..., 0]) + (SHAPE * math.log(RATE) - math.lgamma(SHAPE))
        return rho + log_half_normal(xp, z[..., 1], 2.0) + log_normal(xp, z[..., 2:], 0.0, 0.0).sum(-1)

    def log_rows(self, xp: Ops, arrays: Arrays, z: Array, data: Arrays) -> Array:
        f = pick(xp, self._log_rates(xp, arrays, z), data["place"])
        return data["k"] * f - xp.exp(f) - data["log_factorial"]

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        scales = {"rho": xp.exp(z[..., 0]), "alpha": xp.exp(z[..., 1])}
        return scales | {"w": z[..., 2:], "f": self._log_rates(xp, arrays, z)}
