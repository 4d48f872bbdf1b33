"""These functions give a gradient's exact moments, where a closed form or a quadrature allows."""

from typing import NamedTuple

import numpy as np

from ..arrays import squared
from ..backends.numpy import OPS
from ..models.likelihoods.linear import Linear
from ..models.likelihoods.poisson import Poisson
from ..models.regression import Regression
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from .affine import OneRow, affine_rows
from .forms import PLAIN, Form, Parts
from .local import local_integrals
from .quadrature import loss_moments


class MeanGradient(NamedTuple):
    """This is the mean of a gradient, with its part in the location and its part in the scale."""

    m: np.ndarray
    C: np.ndarray


def mean_gradient(setup: Setup) -> MeanGradient | None:
    """Return E g and the whole matrix E guᵀ, for a quadratic or a model that has the local bracket."""
    if quadratic := setup.model.quadratic:
        return MeanGradient(quadratic.M @ (setup.m - quadratic.center), quadratic.M @ setup.C)
    integrals = local_integrals(setup)
    return MeanGradient(*integrals.mean) if integrals else None


def true_gradient(setup: Setup) -> MeanGradient | None:
    """Return what the setup's estimator should average to, with the part in C packed."""
    if not setup.objective.linear or (mean := _packed_mean(setup)) is None:
        return None
    return MeanGradient(mean.m, setup.in_coordinates(mean.C - setup.entropy_gradient))


def _packed_mean(setup: Setup) -> MeanGradient | None:
    """Return E g and the free entries of E guᵀ. A regression can give them from each row's moments."""
    if mean := mean_gradient(setup):
        return MeanGradient(mean.m, setup.family.pack(OPS, mean.C))
    model, point = setup.model, setup.point
    if not (isinstance(model, Linear) or (isinstance(model, Regression) and setup.base is GAUSSIAN)):
        return None
    moments = model.loss_moments if isinstance(model, Linear | Poisson) else loss_moments
    with np.errstate(all="ignore"):
        _, slopes, curvatures = moments(model.predictor(point.m), model.spreads(point))
        a, B = model.prior.pull_within(point)
        mean = MeanGradient(a + slopes @ model.X, B + model.gram_times_scale(curvatures, point))
        return mean if np.isfinite(sum(map(squared, mean))) else None


def true_gradient_error(setup: Setup) -> float:
    """Return a ceiling on the length of the error in `true_gradient`, beyond rounding."""
    if not (integrals := local_integrals(setup)):
        return 0.0
    stretch = 1.0 if setup.coordinates == "plain" else 2 * (1 + float(setup.point.spreads.max()))
    return stretch * integrals.mean_error


def one_row(setup: Setup) -> OneRow | None:
    if isinstance(setup.model, Linear) and setup.model.quadratic:
        return OneRow(*_linear_rows(setup, setup.model)[:2])
    integrals = local_integrals(setup)
    return integrals.one_row if integrals else None


def quadratic_variance(setup: Setup, form: Form) -> float | None:
    """On a quadratic, what stands for g is affine in u, unless it has the score of another base."""
    if not setup.model.quadratic or (form.less_score and setup.base is not GAUSSIAN):
        return None
    mean = mean_gradient(setup)
    assert mean is not None
    a, B = mean
    own = B - setup.family.inverse(setup.packed).T if form.less_score else B
    full_batch = 0.0 if form.less_expansion else form.affine_variance(setup, a, own)
    if not setup.share:
        return Parts(full_batch).variance(setup)
    assert isinstance(setup.model, Linear)
    esn, mean_square, spread = _linear_rows(setup, setup.model)
    # The score is not shared out between the rows, so it shifts one row's variance as it does the whole.
    noise = esn - mean_square + full_batch - PLAIN.affine_variance(setup, a, B)
    noise = 0.0 if form.less_expansion else spread if form.from_hessian else noise
    data = mean_square - squared(a) - squared(setup.family.pattern(len(a)) * B)
    return Parts(full_batch, noise, data).variance(setup)


def _linear_rows(setup: Setup, model: Linear) -> list[float]:
    """Return the three values of `affine_rows`, for the estimator that draws one row."""
    assert setup.sampler is not None
    P, out = setup.family.pattern(model.d), np.empty((3, model.n))
    a, B = (part / model.n for part in model.prior.pull(setup.m, setup.C))
    for rows in model.chunks():
        X = model.X[rows]
        A, W = a + model.theta * model.predictor(setup.m, rows)[:, None] * X, model.theta * (X @ setup.C)
        out[:, rows] = affine_rows(A, B, X, W, setup.base, P)
    return (out @ setup.sampler.inverse_probabilities).tolist()
