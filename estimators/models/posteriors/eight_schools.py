"""Eight schools (Rubin 1981): mu ~ N(0, 5), tau ~ half-Cauchy(5), theta ~ N(mu, tau), y ~ N(theta, sigma)."""

import math

import numpy as np

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from .posterior import Posterior, Rows, gather, log_half_cauchy, log_normal, pick

SCALE = 5.0  # of both priors


class EightSchools(Posterior):
    """z is mu, log tau and theta. In the non-centred form eta = (theta − mu)/tau takes theta's place."""

    def __init__(self, name: str, y: np.ndarray, sigma: np.ndarray, centred: bool) -> None:
        shapes = {"mu": (), "tau": (), "theta" if centred else "eta": (len(y),)}
        super().__init__(name, shapes, {"school": np.arange(len(y)), "y": y, "log_sigma": np.log(sigma)})
        self.centred = self.may_have_a_funnel = centred

    def _theta(self, xp: Ops, z: Array) -> Array:
        return z[..., 2:] if self.centred else z[..., :1] + xp.exp(z[..., 1:2]) * z[..., 2:]

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        mean, log_sd = (z[..., :1], z[..., 1:2]) if self.centred else (0.0, 0.0)
        top = log_normal(xp, z[..., 0], 0.0, math.log(SCALE)) + log_half_cauchy(xp, z[..., 1], SCALE)
        return top + log_normal(xp, z[..., 2:], mean, log_sd).sum(-1)

    def log_rows(self, xp: Ops, arrays: Arrays, z: Array, data: Arrays) -> Array:
        return log_normal(xp, data["y"], pick(xp, self._theta(xp, z), data["school"]), data["log_sigma"])

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        g = -z
        g[..., 0] /= SCALE**2
        g[..., 1] = -np.tanh(z[..., 1] - math.log(SCALE))
        if self.centred:
            away = z[..., 2:] - z[..., :1]
            g[..., 2:] = -away * np.exp(-2 * z[..., 1:2])
            g[..., 0] -= g[..., 2:].sum(-1)
            g[..., 1] -= (g[..., 2:] * away + 1).sum(-1)
        return g

    def rows_gradient(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        data, g = rows.data, np.zeros_like(z)
        errors = data["y"] - pick(OPS, self._theta(OPS, z), data["school"])
        g[..., 2:] = gather(rows.weights * np.exp(-2 * data["log_sigma"]) * errors, data["school"], self.n)
        if not self.centred:
            g[..., 0] = g[..., 2:].sum(-1)
            g[..., 2:] *= np.exp(z[..., 1:2])
            g[..., 1] = (g[..., 2:] * z[..., 2:]).sum(-1)
        return g

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        own = {} if self.centred else {"eta": z[..., 2:]}
        return {"mu": z[..., 0], "tau": xp.exp(z[..., 1]), **own, "theta": self._theta(xp, z)}


def exact_moments(y: np.ndarray, sigma: np.ndarray) -> dict[str, np.ndarray]:
    """Each site's mean and standard deviation, by one integral: given tau, the rest is Gaussian."""
    log_tau = np.linspace(-30, 12, 841)[:, None]
    tau2 = np.exp(2 * log_tau)
    weights = 1 / (sigma**2 + tau2)  # of y given mu and tau
    mu_variance = 1 / (SCALE**-2 + weights.sum(1, keepdims=True))
    mu = mu_variance * (weights @ y)[:, None]
    evidence = (
        (np.log(weights) - weights * y**2).sum(1, keepdims=True) + np.log(mu_variance) + mu**2 / mu_variance
    )
    chance = np.exp(evidence / 2 + log_half_cauchy(OPS, log_tau, SCALE))[:, 0]
    shrinkage = sigma**2 * weights
    given_tau = {
        "mu": (mu[:, 0], mu_variance[:, 0]),
        "tau": (np.exp(log_tau[:, 0]), 0.0),
        "theta": (y + shrinkage * (mu - y), shrinkage * tau2 + shrinkage**2 * mu_variance),
    }
    moments = {}
    for site, (means, variances) in given_tau.items():
        mean = np.average(means, 0, chance)
        moments[site] = np.array([mean, np.sqrt(np.average(variances + (means - mean) ** 2, 0, chance))])
    return moments
