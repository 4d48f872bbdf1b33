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


SIDES = {
    **dict.fromkeys(("scalar", "matrix", "matrix-published", "mean-field"), "upper"),
    **dict.fromkeys(("local-ceiling", "tuned-ceiling"), "upper"),
    **dict.fromkeys(("local-floor", "convexity-floor", "worst-case"), "lower"),
}


def verdict(name: str, quadratic: bool, assumed: bool = False) -> tuple[str, str]:
    """A bound's status, and what the reader should know about it."""
    if assumed:
        return "unproved", "It rests on the smoothness constants that you gave."
    if name == "matrix-published" and not quadratic:
        return "unproved", "Its proof in Domke (2019) is wrong for logistic regression, and it can fail."
    if name == "worst-case" and not quadratic:
        return "worst-case", "Some model as smooth as this one is this noisy. This model may be quieter."
    return "proved", ""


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
    values = _from_smoothness(setup, constants)
    if constants.convexity is not None:
        values["convexity-floor"] = constants.convexity**2 * _unit_floor(setup, setup.m - constants.center)
    for name, value in values.items():
        of = "esn" if SIDES[name] == "upper" else "variance"
        yield Bound(
            name, SIDES[name], of, value, *verdict(name, bool(setup.model.quadratic), constants.assumed)
        )


def _from_smoothness(setup: Setup, constants: Smoothness) -> dict[str, float]:
    model, base, d = setup.model, setup.base, setup.model.d
    share = setup.sampler.share if setup.sampler else 0.0
    v, symmetric = setup.m - constants.center, base.skew == 0
    scalar = Norms.of(constants.scalar * v, constants.scalar * setup.C)
    matrix, published = (
        None if M is None else Norms.of(M @ v, M @ setup.C) for M in (constants.matrix, constants.published)
    )
    if setup.sampler and share:
        if not isinstance(model, Regression):  # there are no constants for its rows
            return {}
        # Every bound is linear in the norms, so the batch's mix of two bounds is the bound of the mix.
        weights = setup.sampler.inverse_probabilities
        scalars, matrices = (np.array(rows) @ weights for rows in row_norms(model, setup.m, setup.C))
        scalar, matrix, published = (
            Norms(*((1 - share) * np.array(full) + share * one))
            for full, one in ((scalar, scalars), (matrix, matrices), (published, matrices))
        )
        if not (model.prior.is_isotropic or model.quadratic):
            matrix = None  # after rescaling, a row's Hessians no longer commute

    values = {"scalar": scalar.dense_esn(base, d)}
    if matrix:
        values["matrix"] = matrix.dense_esn(base, d)
    if published and share < 1:
        values["matrix-published"] = published.dense_esn(base, d)
    if setup.family.name == "diagonal" and symmetric:
        e, norms = expected_maximum(base, d), matrix or scalar
        values["mean-field"] = (1 + e) * norms.location + (1 + base.kurtosis + e) * norms.scale
    if published and setup.family.name == "dense" and symmetric:
        values["worst-case"] = published.dense_variance(base, d)
    return values


def _unit_floor(setup: Setup, v: np.ndarray) -> float:
    """The convexity floor of a 1-strongly convex energy."""
    base, C = setup.base, setup.C
    if setup.family.name == "dense":
        return Norms.of(v, C).dense_variance(base, len(v))
    if setup.family.name == "triangular":
        return squared(v) + squared(C) + (base.kurtosis - 1) * squared(C[:, 0]) + 2 * base.skew * v @ C[:, 0]
    return 0.0 if base.skew else base.kurtosis * squared(C)
