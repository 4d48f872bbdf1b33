"""Bayesian logistic regression."""

from functools import cached_property

import numpy as np
from scipy import special

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays, Ops, flatten
from ...backends.numpy import OPS
from ...batches import Batch
from ..model import Smoothness
from ..patterns import Patterns, find_patterns, products
from ..regression import Likelihood, Prior, Regression
from ..slope_series import SlopeSeries
from .logistic_series import logistic_series


class Logistic(Regression):
    """Rows with label 1 are stored negated, so that every row has the same φ(η) = log(1 + e^η)."""

    name = "logistic"
    theta = 0.25

    def loss(self, xp: Ops, eta: Array) -> Array:
        return xp.softplus(eta)

    def total_energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        if batch is not None or not self.prior.is_isotropic:
            return super().total_energy(xp, arrays, z, batch)
        patterns = arrays.get("patterns")
        eta = products(patterns, flatten(z)) if patterns else xp.all_products(z, arrays["X"])
        return self.prior.precision / 2 * (z * z).sum() + xp.softplus(eta).sum()

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        if batch is not None or "patterns" not in arrays or self._patterns is None:
            return super().gradient(arrays, z, batch)
        fit = self._patterns.pull_back(arrays["patterns"], flatten(z), self.slope)
        return self.prior.precision * z + fit.reshape(z.shape)

    @property
    def bulk_arrays(self) -> Arrays:
        return {"patterns": self._patterns.arrays} if self._patterns else {}

    @cached_property
    def _patterns(self) -> Patterns | None:
        return find_patterns(self.X) if self.prior.is_isotropic and self.offset is None else None

    def slope(self, eta: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            np.exp(np.negative(eta, out=eta), out=eta)
        eta += 1
        return np.reciprocal(eta, out=eta)

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        e = np.exp(-np.abs(eta))
        return e / (1 + e) ** 2

    def slope_series(self, mu: np.ndarray, s: np.ndarray, degree: int) -> SlopeSeries:
        return logistic_series(mu, s, degree)

    def row_roots(self, start: np.ndarray, reach: np.ndarray) -> np.ndarray:
        # At the prior's center every logit is 0, so v = −η solves log v + softplus(v) = log reach.
        # That is convex in log v, and Newton's method descends to it from this upper bound.
        reach = np.maximum(reach, 1e-300)
        v = np.minimum(reach / 2, np.maximum(1, np.log(reach)))
        for _ in range(8):
            v = v * np.exp((np.log(reach / v) - np.logaddexp(0, v)) / (1 + v * special.expit(v)))
        return special.expit(-v)

    def with_parts(self, X: np.ndarray, offset: np.ndarray, prior: Prior) -> "Logistic":
        return Logistic(X, offset, prior)

    @cached_property
    def smoothness(self) -> Smoothness:
        """A mean Hessian H has cI ⪯ H ⪯ M ⪯ LI, which gives H² ⪯ (L + c)M − LcI but not H² ⪯ M²."""
        M, c = self.largest_hessian, float(self.prior.spectrum[0])
        spectrum, basis = np.linalg.eigh(M)
        L = float(spectrum[-1])
        repaired = (basis * np.sqrt((L + c) * np.maximum(spectrum - c, 0) + c * c)) @ basis.T
        return Smoothness(self._mode(), L, c, repaired, M)

    def _mode(self) -> np.ndarray:
        """Newton's method with backtracking.

        The bounds take the gradient there to be zero. SciPy's solvers stall before it is, at the
        rounding error of the energy, and they wake SciPy's BLAS threads, which disturb a timing.
        """

        def energy(z: np.ndarray) -> float:
            return float(self.energy(OPS, self.arrays, z[None], None)[0])

        z = self.prior.center
        for _ in range(200):
            g = self.gradient(self.arrays, z[None], None)[0]
            try:
                step = np.linalg.solve(self.hessian(self.arrays, z[None, None], None)[0], g)
            except np.linalg.LinAlgError:
                break
            here, decrement, size = energy(z), float(g @ step), 1.0
            if abs(decrement) < 1e-13 * max(abs(here), 1):
                return z - step
            while energy(z - size * step) > here - 1e-4 * size * decrement and size > 1e-12:
                size /= 2
            z = z - size * step
        raise InputError(
            "The posterior's mode was not found: the features are badly scaled. Use --standardize."
        )


def _build(X: np.ndarray, y: np.ndarray, prior: Prior, noise_variance: float) -> Logistic:
    X *= (1 - 2 * y)[:, None]
    return Logistic(X, None, prior)


LOGISTIC = Likelihood(Logistic.name, _build)
