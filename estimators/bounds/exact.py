"""Exact moments of the one-particle energy estimator, where a closed form or a quadrature gives them."""

from typing import NamedTuple

import numpy as np

from ..arrays import row_dots, squared
from ..backends.numpy import OPS
from ..models.likelihoods.linear import Linear
from ..setup import Setup
from ..variational.coordinates import convert
from .affine import affine_esn
from .local import LocalIntegrals, local_integrals


def mean_gradient(setup: Setup) -> tuple[np.ndarray, np.ndarray] | None:
    """E g and E guᵀ, before the family's mask."""
    if quadratic := setup.model.quadratic:
        return quadratic.M @ (setup.m - quadratic.center), quadratic.M @ setup.C
    integrals = local_integrals(setup)
    return integrals.mean if integrals else None


def true_gradient(setup: Setup) -> tuple[np.ndarray, np.ndarray] | None:
    """What the setup's estimator should average to, with C's part packed."""
    if (mean := mean_gradient(setup)) is None:
        return None
    G = setup.family.pack(OPS, mean[1]) - setup.entropy_gradient
    return mean[0], convert(OPS, setup.coordinates, setup.packed, G)


class OneRow(NamedTuple):
    """For the estimator that draws one row."""

    esn: float
    mean_square: float  # the same with the noise u averaged out first


def one_row(setup: Setup) -> OneRow | None:
    assert setup.sampler is not None
    if isinstance(setup.model, Linear):
        per_row = _linear_rows(setup, setup.model)
    elif integrals := local_integrals(setup):
        per_row = _logistic_rows(setup, integrals)
    else:
        return None
    return OneRow(*(per_row @ setup.sampler.inverse_probabilities).tolist())


def _free_norms(B: np.ndarray, P: np.ndarray, X: np.ndarray, W: np.ndarray) -> np.ndarray:
    """‖P∘(B + x wᵀ)‖² for each row."""
    return squared(P * B) + 2 * row_dots(X @ (P * B), W) + row_dots((X * X) @ P, W * W)


def _linear_rows(setup: Setup, model: Linear) -> np.ndarray:
    """`affine_esn` for each row's a + (B + x wᵀ)u, without forming that matrix."""
    P, base, prior = setup.family.pattern(model.d), setup.base, model.prior
    a, B = (np.dot(prior.precision, x) / model.n for x in (setup.m - prior.center, setup.C))
    weights, out = 1 + P.sum(1), np.empty((2, model.n))
    for rows in model.chunks():
        X = model.X[rows]
        A, W = a + model.theta * model.predictor(setup.m, rows)[:, None] * X, model.theta * (X @ setup.C)
        free = _free_norms(B, P, X, W)
        second = A * A + row_dots(B, B) + X * (2 * (W @ B.T) + X * row_dots(W, W)[:, None])
        esn = second @ weights + (base.kurtosis - 1) * free
        if base.skew:
            esn += 2 * base.skew * row_dots(A, (P * B).sum(1) + X * (W @ P.T))
        out[:, rows] = esn, row_dots(A, A) + free
    return out


def _logistic_rows(setup: Setup, integrals: LocalIntegrals) -> np.ndarray:
    """Each row's gradient is a + Bu + ψ(cᵀu)·x, and its weighted square needs only ψ's Hermite moments."""
    P, n = integrals.P, setup.model.n
    a, B = (part / n for part in integrals.prior)
    weights, out, prior_esn = 1 + P.sum(1), np.empty((2, n)), affine_esn(a, B, setup.base, P)
    for rows, X, c, e in integrals.chunks():
        tilted, along = X * ((c * c) @ P.T), c @ B.T
        cross = (
            e.h0 * (X @ (weights * a))
            + e.h2 * (tilted @ a)
            + e.h1 * row_dots(X, weights * along + 2 * (c @ (P * B).T))
            + e.h3 * row_dots(tilted, along)
        )
        A = a + e.h0[:, None] * X
        out[:, rows] = (
            prior_esn + 2 * cross + e.k0 * ((X * X) @ weights) + e.k2 * row_dots(tilted, X),
            row_dots(A, A) + _free_norms(B, P, X, e.h1[:, None] * c),
        )
    return out
