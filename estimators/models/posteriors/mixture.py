"""A mixture of two Gaussians, with ordered means ~ N(0, 2), sigma ~ half-normal(2) and theta ~ Beta(5, 5)."""

import math

import numpy as np

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from .posterior import Posterior, Rows, log_half_normal, log_normal, sigmoid

SCALE, CONCENTRATION = 2.0, 5.0
_LOG_BETA = 2 * math.lgamma(CONCENTRATION) - math.lgamma(2 * CONCENTRATION)


class GaussianMixture(Posterior):
    """z is the first mean, the log of the step to the second, both log sigma, and the logit of theta."""

    def __init__(self, name: str, y: np.ndarray) -> None:
        super().__init__(name, {"mu": (2,), "sigma": (2,), "theta": ()}, {"y": y})

    def _means(self, xp: Ops, z: Array) -> Array:
        return xp.concatenate([z[..., :1], z[..., :1] + xp.exp(z[..., 1:2])], -1)

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        both = log_normal(xp, self._means(xp, z), 0.0, math.log(SCALE)) + log_half_normal(
            xp, z[..., 2:4], SCALE
        )
        weight = CONCENTRATION * (z[..., 4] - 2 * xp.softplus(z[..., 4])) - _LOG_BETA
        return both.sum(-1) + z[..., 1] + weight

    def _components(self, xp: Ops, z: Array, y: Array) -> list[Array]:
        means = self._means(xp, z)
        return [log_normal(xp, y, means[..., k : k + 1], z[..., k + 2 : k + 3]) for k in (0, 1)]

    def log_rows(self, xp: Ops, arrays: Arrays, z: Array, data: Arrays) -> Array:
        first, second = self._components(xp, z, data["y"])
        return xp.logaddexp(first + z[..., 4:], second) - xp.softplus(z[..., 4:])

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        scales, weight = 1 - np.exp(2 * z[..., 2:4]) / SCALE**2, -CONCENTRATION * np.tanh(z[..., 4:] / 2)
        g = self._from_means(z, np.concatenate([-self._means(OPS, z) / SCALE**2, scales, weight], -1))
        g[..., 1] += 1
        return g

    def rows_gradient(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        y, means, g = rows.data["y"], self._means(OPS, z), np.empty_like(z)
        first, second = self._components(OPS, z, y)
        belongs = rows.weights * sigmoid(OPS, first + z[..., 4:] - second)
        counts = []
        for k, share in enumerate((belongs, rows.weights - belongs)):
            errors, precision = y - means[..., k : k + 1], np.exp(-2 * z[..., k + 2])
            weighted = share * errors
            counts.append(share.sum(-1))
            g[..., k] = precision * weighted.sum(-1)
            g[..., k + 2] = precision * np.einsum("...n,...n->...", weighted, errors) - counts[k]
        g[..., 4] = counts[0] - sigmoid(OPS, z[..., 4]) * (counts[0] + counts[1])
        return self._from_means(z, g)

    def _from_means(self, z: np.ndarray, g: np.ndarray) -> np.ndarray:
        """A gradient whose first two entries are in the means, as one in z."""
        g[..., 0] += g[..., 1]
        g[..., 1] *= np.exp(z[..., 1])
        return g

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        return {"mu": self._means(xp, z), "sigma": xp.exp(z[..., 2:4]), "theta": sigmoid(xp, z[..., 4])}
