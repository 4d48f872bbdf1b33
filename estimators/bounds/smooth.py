"""Bounds from smoothness and convexity, on the one-particle energy estimator."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..bases import Base
from ..models.model import Smoothness
from ..models.regression import Regression
from ..setups import Setup
from .affine import Norms, squared
from .rows import row_norms


class Bound(NamedTuple):
    name: str
    side: str  # "lower" or "upper"
    of: str  # "esn" or "variance"
    value: float
    status: str  # "proved", "unproved" or "worst-case"
    note: str = ""


PUBLISHED = "Its proof in Domke (2019) is wrong for logistic regression, and it can fail."
WORST_CASE = "Some model as smooth as this one is this noisy. This model may be quieter."
ASSUMED = "It rests on the smoothness constants that you gave."


@cache
def expected_maximum(base: Base, d: int) -> float:
    """E max_j u_j² over d coordinates, rounded up by the integration error."""
    from scipy.integrate import quad

    def tail(t: float) -> float:
        p = base.square_tail(t)
        return 1.0 if p >= 1 else -math.expm1(d * math.log1p(-p))

    edges = [0, 1, 2, 2.9, 3, 10, 100, np.inf]
    return sum(sum(quad(tail, a, b, limit=200)) for a, b in pairwise(edges))


def smoothness_bounds(setup: Setup, constants: Smoothness) -> Iterator[Bound]:
    model, base, d = setup.model, setup.base, setup.model.d
    share = setup.sampler.share if setup.sampler else 0.0
    v, symmetric = setup.m - constants.center, base.skew == 0
    scalar = Norms.of(constants.scalar * v, constants.scalar * setup.C)
    matrix, published = (
        None if M is None else Norms.of(M @ v, M @ setup.C) for M in (constants.matrix, constants.published)
    )
    if setup.sampler and share:
        if not isinstance(model, Regression):  # no constants for its rows: only the floor survives
            yield from _convexity_floor(setup, constants)
            return
        # Every bound is linear in the norms, so the batch's mix of two bounds is the bound of the mix.
        weights = setup.sampler.inverse_probabilities
        scalars, matrices = (np.array(rows) @ weights for rows in row_norms(model, setup.m, setup.C))
        scalar, matrix, published = (
            Norms(*((1 - share) * np.array(full) + share * one))
            for full, one in ((scalar, scalars), (matrix, matrices), (published, matrices))
        )
        if not (model.prior.is_isotropic or model.quadratic):
            matrix = None  # after rescaling, a row's Hessians no longer commute

    status, note = ("unproved", ASSUMED) if constants.assumed else ("proved", "")
    yield Bound("scalar", "upper", "esn", scalar.dense_esn(base, d), status, note)
    if matrix:
        yield Bound("matrix", "upper", "esn", matrix.dense_esn(base, d), status, note)
    if published and share < 1:
        verdict = ("proved", "") if model.quadratic else ("unproved", PUBLISHED)
        yield Bound("matrix-published", "upper", "esn", published.dense_esn(base, d), *verdict)
    if setup.family.name == "diagonal" and symmetric:
        e, norms = expected_maximum(base, d), matrix or scalar
        value = (1 + e) * norms.location + (1 + base.kurtosis + e) * norms.scale
        yield Bound("mean-field", "upper", "esn", value, status, note)
    if published and setup.family.name == "dense" and symmetric:
        verdict = ("proved", "") if model.quadratic else ("worst-case", WORST_CASE)
        yield Bound("worst-case", "lower", "variance", published.dense_variance(base, d), *verdict)
    yield from _convexity_floor(setup, constants)


def _convexity_floor(setup: Setup, constants: Smoothness) -> Iterator[Bound]:
    if constants.convexity is None:
        return
    base, C, v = setup.base, setup.C, setup.m - constants.center
    if setup.family.name == "dense":
        value = Norms.of(v, C).dense_variance(base, len(v))
    elif setup.family.name == "triangular":
        value = squared(v) + squared(C) + (base.kurtosis - 1) * squared(C[:, 0]) + 2 * base.skew * v @ C[:, 0]
    else:
        value = 0.0 if base.skew else base.kurtosis * squared(C)
    verdict = ("unproved", ASSUMED) if constants.assumed else ("proved", "")
    yield Bound("convexity-floor", "lower", "variance", constants.convexity**2 * value, *verdict)
