"""The likelihoods of the built-in regressions, one to a file."""

import math

import numpy as np

from gradnoise.datasets import Dataset, InputError

from ..quadratic import Quadratic
from ..regression import Prior, Regression
from .linear import LINEAR
from .logistic import LOGISTIC
from .poisson import POISSON

LARGEST_VARIANCE = 1e50
LIKELIHOODS = {likelihood.name: likelihood for likelihood in (LINEAR, LOGISTIC, POISSON)}
QUADRATIC_MODELS = (
    Quadratic.name,
    *(name for name, likelihood in LIKELIHOODS.items() if likelihood.quadratic),
)


def regression(
    data: Dataset, prior_variance: float = 1.0, noise_variance: float = 4.0, intercept: bool = True
) -> Regression:
    """The model that `data` names, with a N(0, prior_variance·I) prior. Any intercept comes last."""
    for name, value in (("prior", prior_variance), ("noise", noise_variance)):
        if not (math.isfinite(value) and value > 0):
            raise InputError(f"The {name} variance must be positive and finite, not {value}.")
        if not 1 / LARGEST_VARIANCE <= value <= LARGEST_VARIANCE:
            raise InputError(
                f"The {name} variance must be from {1 / LARGEST_VARIANCE:g} to {LARGEST_VARIANCE:g}, "
                f"not {value:g}. Beyond those, the bounds overflow float64."
            )
    X = np.column_stack([data.X, np.ones(len(data.X))]) if intercept else data.X.copy()
    if not X.shape[1]:
        raise InputError("The data have no features and there is no intercept, so there is nothing to infer.")
    prior = Prior.isotropic(prior_variance, X.shape[1])
    model = LIKELIHOODS[data.model].build(X, data.y, prior, noise_variance)
    model.names = _distinct([*data.features, *["intercept"] * intercept])
    return model


def _distinct(names: list[str]) -> list[str]:
    """A name that repeats gets its position, so that no coordinate hides another."""
    seen: set[str] = set()
    for place, name in enumerate(names):
        while name in seen:
            name = f"{name} ({place})"
        names[place] = name
        seen.add(name)
    return names
