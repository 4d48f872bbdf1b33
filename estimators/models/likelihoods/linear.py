"""Bayesian linear regression. On all its rows it is a quadratic, so its cost does not grow with N."""

import math
from functools import cached_property

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from ...batches import Batch
from ..model import Smoothness
from ..quadratic import Quadratic
from ..regression import Likelihood, Prior, Regression


class Linear(Regression):
    """The offsets are −y, so that η is the residual."""

    name = "linear"

    def __init__(self, X: np.ndarray, offset: np.ndarray, prior: Prior, noise_variance: float) -> None:
        super().__init__(X, offset, prior)
        self.theta = 1 / noise_variance
        self.arrays |= self.quadratic.arrays

    def loss(self, xp: Ops, eta: Array) -> Array:
        return self.theta / 2 * eta * eta + math.log(2 * math.pi / self.theta) / 2

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return self.theta * eta

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        return np.full_like(eta, self.theta)

    def row_roots(self, start: np.ndarray, reach: np.ndarray) -> np.ndarray:
        return self.theta * start / (1 + self.theta * reach)

    def with_parts(self, X: np.ndarray, offset: np.ndarray, prior: Prior) -> "Linear":
        return Linear(X, offset, prior, 1 / self.theta)

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        return (self.quadratic.energy if batch is None else super().energy)(xp, arrays, z, batch)

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return (self.quadratic.gradient if batch is None else super().gradient)(arrays, z, batch)

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return (self.quadratic.hessian if batch is None else super().hessian)(arrays, z, batch)

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        return (self.quadratic.hessian_times if batch is None else super().hessian_times)(arrays, z, v, batch)

    @cached_property
    def quadratic(self) -> Quadratic:
        try:
            shape, center = Quadratic(self.largest_hessian), np.zeros(self.d)
            for _ in range(2):  # the second Newton step removes the first one's rounding error
                slope = super().gradient(self.arrays, center[None], None)[0]
                center = center - np.linalg.solve(shape.M, slope)
        except (InputError, np.linalg.LinAlgError):
            raise InputError(
                "The features are so large or so collinear that XᵀX is singular in float64. "
                "Use --standardize, --drop a repeated column, or use a smaller --prior-variance."
            ) from None
        return Quadratic(shape.M, center, super().energy(OPS, self.arrays, center[None], None)[0])

    @cached_property
    def mode(self) -> np.ndarray:
        return self.quadratic.center

    @property
    def smoothness(self) -> Smoothness:
        return self.quadratic.smoothness

    @property
    def width(self) -> int:
        return self.d


def _build(X: np.ndarray, y: np.ndarray, prior: Prior, noise_variance: float) -> Linear:
    return Linear(X, -y, prior, noise_variance)


LINEAR = Likelihood(Linear.name, _build, quadratic=True)
