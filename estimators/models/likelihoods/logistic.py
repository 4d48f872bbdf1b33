"""Bayesian logistic regression has a curvature of at most ¼, which gives it smoothness constants."""

from functools import cached_property

import numpy as np
from scipy import special

from ...arrays import Array, Arrays, Ops, flatten
from ...batches import Batch
from ..gram import Gram
from ..model import Smoothness
from ..patterns import Patterns, find_patterns, products
from ..prior import Prior
from ..regression import Likelihood, Regression
from ..slope_series import SlopeSeries
from ..sparse_rows import Matrix, scaled
from .logistic_series import logistic_series


class Logistic(Regression):
    """Rows with label 1 are stored negated, so that every row has the same φ(η) = log(1 + e^η)."""

    name = "logistic"
    theta = 0.25

    def loss(self, xp: Ops, eta: Array) -> Array:
        return xp.softplus(eta)

    def total_energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        if batch is not None or self.sparse or not self.prior.is_isotropic:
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
        if self.matrix_free or self.offset is not None or not self.prior.is_isotropic:
            return None
        return find_patterns(self.X)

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
    def smoothness(self) -> Smoothness | None:
        """A mean Hessian H has cI ⪯ H ⪯ M ⪯ LI, which gives H² ⪯ (L + c)M − LcI but not H² ⪯ M²."""
        if self.matrix_free:
            return self.scalar_smoothness
        M, c = self.largest_hessian, float(self.prior.spectrum[0])
        spectrum, basis = np.linalg.eigh(M)
        L = float(spectrum[-1])
        repaired = (basis * np.sqrt((L + c) * np.maximum(spectrum - c, 0) + c * c)) @ basis.T
        return Smoothness(self.mode, L, c, repaired, M)


def _build(X: Matrix, y: np.ndarray, prior: Prior, noise_variance: float, gram_form: type[Gram]) -> Logistic:
    if isinstance(X, np.ndarray):
        X *= (1 - 2 * y)[:, None]
    else:
        X = scaled(X, 1 - 2 * y)
    return Logistic(X, None, prior, gram_form)


LOGISTIC = Likelihood(Logistic.name, _build)
