"""From a data set to a model, and from a model to its rescaled twin."""

import math
from dataclasses import dataclass

import numpy as np

from gradnoise.datasets import Dataset, InputError

from .linear import Linear
from .logistic import Logistic
from .model import Model
from .regression import Prior, Regression


def regression(
    data: Dataset, prior_variance: float = 1.0, noise_variance: float = 4.0, intercept: bool = True
) -> Regression:
    """The model that `data` names, with a N(0, prior_variance·I) prior. Any intercept comes last."""
    for name, value in (("prior", prior_variance), ("noise", noise_variance)):
        if not (math.isfinite(value) and value > 0):
            raise InputError(f"The {name} variance must be positive and finite, not {value}.")
    X = np.column_stack([data.X, np.ones(len(data.X))]) if intercept else data.X.copy()
    if not X.shape[1]:
        raise InputError("The data have no features and there is no intercept, so there is nothing to infer.")
    prior = Prior.isotropic(prior_variance, X.shape[1])
    if data.model == "linear":
        return Linear(X, -data.y, prior, noise_variance)
    X *= (1 - 2 * data.y)[:, None]
    return Logistic(X, None, prior)


@dataclass(frozen=True, eq=False)
class Rescaled:
    """A regression in the coordinates y = M^½ (z − z̄), where its Hessian is at most I."""

    model: Regression
    center: np.ndarray
    inverse_root: np.ndarray  # M^−½

    def restore(self, m: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The location and scale in z of the q that has (m, C) in y. Both have the same KL divergence."""
        return self.center + self.inverse_root @ m, self.inverse_root @ C


def rescale(model: Model) -> Rescaled:
    if not isinstance(model, Regression):
        raise InputError("--rescale works for linear and logistic regression only.")
    spectrum, basis = np.linalg.eigh(model.largest_hessian)
    spectrum = np.maximum(spectrum, model.prior.spectrum[0])
    root, center = np.sqrt(spectrum), model.smoothness.center
    A = (basis / root) @ basis.T
    prior = Prior(
        A @ model.prior.matrix @ A,
        (basis * root) @ (basis.T @ (model.prior.center - center)),
        model.prior.constant + float(np.log(root).sum()),
    )
    return Rescaled(model.with_parts(model.X @ A, model.predictor(center), prior), center, A)
