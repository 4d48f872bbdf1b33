"""Bayesian Poisson regression has no smoothness constants, because its curvature e^η has no ceiling."""

import numpy as np
from scipy import special

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from ...batches import Batch
from ..gram import Gram
from ..prior import Prior
from ..regression import Likelihood, Regression
from ..slope_series import SlopeSeries
from ..sparse_rows import Matrix


class Poisson(Regression):
    """A row's loss is e^η − yη + log y!. `loss` and `slope` are of e^η alone, which all rows share."""

    name = "poisson"
    grows_exponentially = True

    def __init__(
        self,
        X: Matrix,
        offset: np.ndarray | None,
        prior: Prior,
        counts: np.ndarray,
        gram_form: type[Gram] = Gram,
    ) -> None:
        super().__init__(X, offset, prior, gram_form)
        self.counts, self.log_factorials = counts, special.gammaln(counts + 1)
        constants = self.log_factorials - (0.0 if offset is None else counts * offset)
        self.arrays |= {"counts": counts, "constants": constants, "totals": counts @ X}
        self.constant = float(constants.sum())

    def loss(self, xp: Ops, eta: Array) -> Array:
        return xp.exp(eta)

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta, out=eta)

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        return np.exp(eta)

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        constant = self.constant
        if batch is not None:
            constant = (batch.weights * arrays["constants"][batch.rows]).sum(-1)[..., None]
        if batch is not None and self.sparse:
            products = self._products(xp, self._rows(xp, arrays, batch), z)
            fit = (products * self._weighted_counts(arrays, batch)).sum(-1)
        else:
            fit = (z * self._totals(arrays, batch)).sum(-1)
        return super().energy(xp, arrays, z, batch) - fit + constant

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        fit = arrays["counts"] * self._products(xp, arrays["X"], z)
        return super().row_energies(xp, arrays, z) - fit + arrays["constants"]

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return super().gradient(arrays, z, batch) - self._totals(arrays, batch)

    def _totals(self, arrays: Arrays, batch: Batch | None) -> Array:
        """Return Σ weight·y·x over the rows in use."""
        if batch is None:
            return arrays["totals"]
        counts, X = self._weighted_counts(arrays, batch), self._rows(OPS, arrays, batch)
        return X.pull(counts) if self.sparse else counts @ X

    def _weighted_counts(self, arrays: Arrays, batch: Batch) -> Array:
        return (batch.weights * arrays["counts"][batch.rows])[..., None, :]

    def loss_moments(self, mu: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return E φ, E φ′ and E φ″ for each row, where η is N(μ, s²)."""
        rate = np.exp(mu + s * s / 2)
        return np.array([rate - self.counts * mu + self.log_factorials, rate - self.counts, rate])

    def slope_series(self, mu: np.ndarray, s: np.ndarray, degree: int) -> SlopeSeries:
        """e^(μ + st) = rate·Σ s^k He_k(t)/k!, so everything is in closed form."""
        rate, growth = np.exp(mu + s * s / 2), np.expm1(s * s)
        b = rate * np.cumprod(s / np.sqrt(np.arange(1, degree + 3))[:, None], axis=0)
        weighted = rate**2 * (growth * (1 + 4 * s * s) + 2 * s * s)
        moments = rate**2 * growth, weighted, (rate * s) ** 2 * (growth + 1)
        size = (
            np.sqrt(weighted) + (rate + self.counts) / 100
        )  # the mean's rounding is far below 1e-14 of these
        return SlopeSeries(rate - self.counts, np.vstack([0 * rate, b]), *moments, size, np.ones_like(s))

    def with_parts(self, X: np.ndarray, offset: np.ndarray, prior: Prior) -> "Poisson":
        return Poisson(X, offset, prior, self.counts)

    @property
    def rescaling_curvature(self) -> np.ndarray:
        return self.hessian(self.arrays, self.mode[None, None], None)[0]


def _build(X: Matrix, y: np.ndarray, prior: Prior, noise_variance: float, gram_form: type[Gram]) -> Poisson:
    return Poisson(X, None, prior, y, gram_form)


POISSON = Likelihood(Poisson.name, _build)
