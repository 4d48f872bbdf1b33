"""Bayesian linear regression is a quadratic on all its rows, so its cost need not grow with N."""

import math
from functools import cached_property

import numpy as np

from gradnoise.datasets.errors import InputError, option

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from ...batches import Batch
from ..gram import Gram
from ..model import Model, Smoothness
from ..prior import Prior
from ..quadratic import Quadratic
from ..regression import Likelihood, Regression
from ..slope_series import SlopeSeries
from ..sparse_rows import Matrix


class Linear(Regression):
    """The offsets are −y, so that η is the residual. A matrix-free one works row by row."""

    name = "linear"

    def __init__(
        self, X: Matrix, offset: np.ndarray, prior: Prior, noise_variance: float, gram_form: type[Gram] = Gram
    ) -> None:
        super().__init__(X, offset, prior, gram_form)
        self.theta = 1 / noise_variance
        if self.quadratic:
            self.arrays |= self.quadratic.arrays

    def loss(self, xp: Ops, eta: Array) -> Array:
        return self.theta / 2 * eta * eta + math.log(2 * math.pi / self.theta) / 2

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return self.theta * eta

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        return np.full_like(eta, self.theta)

    def loss_moments(self, mu: np.ndarray, s: np.ndarray) -> np.ndarray:
        """Return E φ, E φ′ and E φ″ for each row, where η has mean μ and standard deviation s."""
        return np.array([self.loss(OPS, np.hypot(mu, s)), self.slope(mu), self.curvature(mu)])

    def slope_series(self, mu: np.ndarray, s: np.ndarray, degree: int) -> SlopeSeries:
        """The slope is linear, so its series ends at the first degree."""
        mean, b = self.slope(mu), np.zeros((degree + 3, len(mu)))
        b[1] = self.theta * s
        size = b[1] + np.abs(mean) / 100  # the mean's rounding is far below 1e-14 of it
        return SlopeSeries(mean, b, b[1] ** 2, 3 * b[1] ** 2, b[1] ** 2, size, np.ones_like(s))

    def row_roots(self, start: np.ndarray, reach: np.ndarray) -> np.ndarray:
        return self.theta * start / (1 + self.theta * reach)

    def with_parts(self, X: np.ndarray, offset: np.ndarray, prior: Prior) -> "Linear":
        return Linear(X, offset, prior, 1 / self.theta)

    def _form(self, batch: Batch | None) -> Model:
        """Return the model that computes on these rows: the quadratic for all of them, if there is one."""
        return self.quadratic if batch is None and self.quadratic else super()  # type: ignore[return-value]

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        return self._form(batch).energy(xp, arrays, z, batch)

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self._form(batch).gradient(arrays, z, batch)

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self._form(batch).hessian(arrays, z, batch)

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self._form(batch).hessian_times(arrays, z, v, batch)

    @cached_property
    def quadratic(self) -> Quadratic | None:
        if self.matrix_free:
            return None
        try:
            shape, center = Quadratic(self.largest_hessian), np.zeros(self.d)
            for _ in range(2):  # the second Newton step removes the first one's rounding error
                slope = super().gradient(self.arrays, center[None], None)[0]
                center = center - np.linalg.solve(shape.M, slope)
        except (InputError, np.linalg.LinAlgError):
            raise InputError(
                "The features are so large or so collinear that XᵀX is singular in float64. "
                f"Use {option('standardize', True)}, {option('drop')} a repeated column, "
                f"or use a smaller {option('prior_variance')}."
            ) from None
        return Quadratic(shape.M, center, super().energy(OPS, self.arrays, center[None], None)[0])

    @cached_property
    def mode(self) -> np.ndarray:
        return self.quadratic.center if self.quadratic else super().mode

    @property
    def smoothness(self) -> Smoothness | None:
        return self.quadratic.smoothness if self.quadratic else self.scalar_smoothness

    @property
    def width(self) -> int:
        return self.d if self.quadratic else super().width


def _build(X: Matrix, y: np.ndarray, prior: Prior, noise_variance: float, gram_form: type[Gram]) -> Linear:
    return Linear(X, -y, prior, noise_variance, gram_form)


LINEAR = Likelihood(Linear.name, _build, quadratic=True)
