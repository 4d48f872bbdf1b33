"""Each likelihood of the built-in regressions has a file here."""

import math

import numpy as np
import scipy

from gradnoise.datasets import Dataset, InputError
from gradnoise.datasets.errors import option
from gradnoise.datasets.limits import MAX_VALUES
from gradnoise.datasets.sparse import is_sparse, sparse_pays

from ...memory_budget import largest_dimension
from ...variational.families import DIAGONAL
from ..gram import Gram, MatrixFreeGram
from ..prior import Prior
from ..quadratic import Quadratic
from ..regression import Regression
from ..sparse_rows import Matrix, dense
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
    data: Dataset,
    prior_variance: float = 1.0,
    noise_variance: float = 4.0,
    intercept: bool = True,
    gram_form: type[Gram] = Gram,
) -> Regression:
    """Make the model that `data` names, with a N(0, prior_variance·I) prior. Any intercept comes last.

    With a `MatrixFreeGram`, its features are sparse where that pays.
    """
    for name, value in (("prior", prior_variance), ("noise", noise_variance)):
        if not (math.isfinite(value) and value > 0):
            raise InputError(f"The {name} variance must be positive and finite, not {value}.")
        if not 1 / LARGEST_VARIANCE <= value <= LARGEST_VARIANCE:
            raise InputError(
                f"The {name} variance must be from {1 / LARGEST_VARIANCE:g} to {LARGEST_VARIANCE:g}, "
                f"not {value:g}. Beyond those, the bounds overflow float64."
            )
    X = _features(data, intercept, may_be_sparse=gram_form is MatrixFreeGram)
    if not X.shape[1]:
        raise InputError("The data have no features and there is no intercept, so there is nothing to infer.")
    prior = Prior.isotropic(prior_variance, X.shape[1])
    model = LIKELIHOODS[data.model].build(X, data.y, prior, noise_variance, gram_form)
    model.names = _distinct([*data.features, *["intercept"] * intercept])
    return model


def _features(data: Dataset, intercept: bool, may_be_sparse: bool) -> Matrix:
    """Copy the features, in a form that depends on the values alone and not on how they were stored."""
    X, ones = data.X, np.ones((len(data.y), int(intercept)))
    nonzeros = X.nnz if is_sparse(X) else int(np.count_nonzero(X))
    if may_be_sparse and sparse_pays(X.shape[0], X.shape[1], nonzeros):
        return scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in (X, ones)], format="csr")
    if is_sparse(X) and math.prod(X.shape) > MAX_VALUES:
        raise InputError(
            f"{data.name} has {X.shape[0]:,} rows × {X.shape[1]:,} features, which would be made dense, "
            f"and the limit is {MAX_VALUES:,} values. Data stay sparse with {option('family', 'diagonal')} "
            f"or low-rank:R and no {option('rescale')}, if they have over "
            f"{largest_dimension(DIAGONAL.matrix_share):,} features "
            "and at most 5% of the values are not zero."
        )
    return np.hstack([dense(X), ones])


def _distinct(names: list[str]) -> list[str]:
    """A name that repeats gets its position, so that no coordinate hides another."""
    seen: set[str] = set()
    for place, name in enumerate(names):
        while name in seen:
            name = f"{name} ({place})"
        names[place] = name
        seen.add(name)
    return names
