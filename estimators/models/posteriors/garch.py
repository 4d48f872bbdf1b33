"""GARCH(1, 1): y_t ~ N(mu, s_t), where s_t² = alpha0 + alpha1·(y_(t−1) − mu)² + beta1·s_(t−1)²."""

import numpy as np

from ...arrays import Array, Arrays, Ops
from ...backends.numpy import OPS
from .posterior import LOG_ROOT_2PI, Posterior, sigmoid


class Garch(Posterior):
    """z is mu, log alpha0, the logit of alpha1, and that of beta1/(1 − alpha1). The priors are flat.

    Each term depends on all the earlier values, so there are no rows to subsample.
    """

    def __init__(self, name: str, y: np.ndarray, first_sd: float) -> None:
        super().__init__(name, dict.fromkeys(("mu", "alpha0", "alpha1", "beta1"), ()), {}, y=y)
        self.first_variance, self.length = first_sd**2, len(y)

    @property
    def width(self) -> int:
        return self.d + 4 * self.length

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        alpha1 = sigmoid(xp, z[..., 2])
        beta1 = (1 - alpha1) * sigmoid(xp, z[..., 3])
        return {"mu": z[..., 0], "alpha0": xp.exp(z[..., 1]), "alpha1": alpha1, "beta1": beta1}

    def _series(self, xp: Ops, arrays: Arrays, z: Array) -> tuple[Array, Array, Array, Array]:
        """The errors y − mu and their variances, then alpha1 and beta1."""
        mu, alpha0, alpha1, beta1 = (x[..., None] for x in self.constrained(xp, arrays, z).values())
        errors = arrays["y"] - mu
        shocks = xp.concatenate(
            [xp.full_like(mu, self.first_variance), alpha0 + alpha1 * errors[..., :-1] ** 2], -1
        )
        return errors, _discounted_sums(xp, shocks, beta1), alpha1, beta1

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        errors, variances, _, _ = self._series(xp, arrays, z)
        jacobian = z[..., 1:].sum(-1) - 3 * xp.softplus(z[..., 2]) - 2 * xp.softplus(z[..., 3])
        return (
            jacobian - 0.5 * (errors**2 / variances + xp.log(variances)).sum(-1) - self.length * LOG_ROOT_2PI
        )

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        errors, variances, alpha1, beta1 = self._series(OPS, arrays, z)
        ratios = errors / variances
        in_variances = (ratios**2 - 1 / variances) / 2
        in_shocks = _discounted_sums(OPS, in_variances[..., :0:-1], beta1)[..., ::-1]  # from the second on
        alpha1, beta1, share = alpha1[..., 0], beta1[..., 0], sigmoid(OPS, z[..., 3])
        in_beta1, weighted = (in_shocks * variances[..., :-1]).sum(-1), in_shocks * errors[..., :-1]
        in_alpha1 = (weighted * errors[..., :-1]).sum(-1) - share * in_beta1
        parts = [
            ratios.sum(-1) - 2 * alpha1 * weighted.sum(-1),
            1 + np.exp(z[..., 1]) * in_shocks.sum(-1),
            1 - 3 * alpha1 + alpha1 * (1 - alpha1) * in_alpha1,
            1 - 2 * share + beta1 * (1 - share) * in_beta1,
        ]
        return np.stack(parts, -1)


def _discounted_sums(xp: Ops, x: Array, factor: Array) -> Array:
    """s_t = x_t + factor·s_(t−1) along the last axis, by doubling, so no framework loops over time."""
    lag = 1
    while lag < x.shape[-1]:
        x = xp.concatenate([x[..., :lag], x[..., lag:] + factor * x[..., :-lag]], -1)
        lag, factor = 2 * lag, factor * factor
    return x
