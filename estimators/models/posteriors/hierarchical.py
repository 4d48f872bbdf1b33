"""A regression with an intercept for each group: y ~ N(alpha[group] + Xβ, sigma) and alpha ~ N(mu, tau)."""

import math

import numpy as np

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from .normal_regression import normal_slopes
from .posterior import Posterior, Rows, gather, log_half_normal, log_normal, pick, predict, pull_back

WIDE, NARROW = 5.0, 2.0  # mu and β are N(0, WIDE); tau and sigma are half-normal(NARROW)


class Hierarchical(Posterior):
    """z is mu, log tau, log sigma, β and alpha, so the form is the centred one."""

    may_have_a_funnel = True

    def __init__(self, name: str, X: np.ndarray, y: np.ndarray, group: np.ndarray, groups: int) -> None:
        shapes = {"mu": (), "tau": (), "sigma": (), "beta": X.shape[1:], "alpha": (groups,)}
        super().__init__(name, shapes, {"X": X, "y": y, "group": group})
        self.groups, self.beta, self.alpha = groups, slice(3, -groups), slice(-groups, None)

    def _means(self, xp: Ops, z: Array, data: Arrays) -> Array:
        return pick(xp, z[..., self.alpha], data["group"]) + predict(z[..., self.beta], data["X"])

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return (
            log_normal(xp, z[..., 0], 0.0, math.log(WIDE))
            + log_half_normal(xp, z[..., 1:3], NARROW).sum(-1)
            + log_normal(xp, z[..., self.beta], 0.0, math.log(WIDE)).sum(-1)
            + log_normal(xp, z[..., self.alpha], z[..., :1], z[..., 1:2]).sum(-1)
        )

    def log_rows(self, xp: Ops, arrays: Arrays, z: Array, data: Arrays) -> Array:
        return log_normal(xp, data["y"], self._means(xp, z, data), z[..., 2:3])

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        g, away = -z / WIDE**2, z[..., self.alpha] - z[..., :1]
        g[..., 1:3] = 1 - np.exp(2 * z[..., 1:3]) / NARROW**2
        g[..., self.alpha] = pull = -away * np.exp(-2 * z[..., 1:2])
        g[..., 0] -= pull.sum(-1)
        g[..., 1] -= (pull * away).sum(-1) + self.groups
        return g

    def rows_gradient(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        data, g = rows.data, np.zeros_like(z)
        slopes, g[..., 2:3] = normal_slopes(data["y"] - self._means(OPS, z, data), z[..., 2:3], rows)
        g[..., self.beta] = pull_back(slopes, data["X"])
        g[..., self.alpha] = gather(slopes, data["group"], self.groups)
        return g

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        scales = {"tau": xp.exp(z[..., 1]), "sigma": xp.exp(z[..., 2])}
        return {"mu": z[..., 0], **scales, "beta": z[..., self.beta], "alpha": z[..., self.alpha]}
