"""Bounds from smoothness and convexity, on the one-particle energy estimator."""

import math
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

import numpy as np
import scipy

from ..arrays import squared
from ..models.model import Smoothness
from ..models.regression import Regression
from ..models.row_smoothness import Norms, row_norms
from ..setup import Setup
from ..variational.bases import Base
from ..variational.families import DENSE, DIAGONAL, TRIANGULAR
from .kinds import ASSUMED, BOUNDS, Bound


@cache
def expected_maximum(base: Base, d: int) -> float:
    """E max_j u_j² over d coordinates, rounded up by the integration error."""

    def tail(t: float) -> float:
        p = base.square_tail(t)
        return 1.0 if p >= 1 else -math.expm1(d * math.log1p(-p))

    edges = [0, 1, 2, 2.9, 3, 10, 100, np.inf]
    return sum(sum(scipy.integrate.quad(tail, a, b, limit=200)) for a, b in pairwise(edges))


def smoothness_bounds(setup: Setup, constants: Smoothness) -> Iterator[Bound]:
    values = _from_smoothness(setup, constants)
    if constants.convexity is not None:
        values["convexity-floor"] = constants.convexity**2 * _unit_floor(setup, setup.m - constants.center)
    for name, value in values.items():
        kind = BOUNDS[name]
        status = ASSUMED if constants.assumed else kind.status(bool(setup.model.quadratic))
        yield Bound(name, kind.side, "esn" if kind.side == "upper" else "variance", value, *status)


def _from_smoothness(setup: Setup, constants: Smoothness) -> dict[str, float]:
    model, base, d, share = setup.model, setup.base, setup.width, setup.share
    v, symmetric = setup.m - constants.center, base.skew == 0
    scalar = Norms.of(constants.scalar * v, constants.scalar * setup.packed)
    matrix, published = (
        None if M is None else Norms.of(M @ v, M @ setup.C) for M in (constants.matrix, constants.published)
    )
    if setup.sampler and share:
        if not isinstance(model, Regression):  # there are no constants for its rows
            return {}
        # Every bound is linear in the norms, so the batch's mix of two bounds is the bound of the mix.
        weights = setup.sampler.inverse_probabilities
        scalars, matrices = (np.array(rows) @ weights for rows in row_norms(model, setup.point))
        scalar = _mixed(scalar, scalars, share)
        matrix, published = (full and _mixed(full, matrices, share) for full in (matrix, published))
        if not (model.prior.is_isotropic or model.quadratic):
            matrix = None  # after rescaling, a row's Hessians no longer commute

    values = {"scalar": scalar.dense_esn(base, d)}
    if matrix:
        values["matrix"] = matrix.dense_esn(base, d)
    if published and share < 1:
        values["matrix-published"] = published.dense_esn(base, d)
    if setup.family is DIAGONAL and symmetric:
        e, norms = expected_maximum(base, d), matrix or scalar
        values["mean-field"] = (1 + e) * norms.location + (1 + base.kurtosis + e) * norms.scale
    if published and setup.family is DENSE and symmetric:
        values["worst-case"] = published.dense_variance(base, d)
    return values


def _mixed(full: Norms, one_row: np.ndarray, share: float) -> Norms:
    return Norms(*((1 - share) * np.array(full) + share * one_row))


def _unit_floor(setup: Setup, v: np.ndarray) -> float:
    """The convexity floor of a 1-strongly convex energy."""
    base, C = setup.base, setup.packed
    if setup.family is DENSE:
        return Norms.of(v, C).dense_variance(base, len(v))
    if setup.family is TRIANGULAR:
        return squared(v) + squared(C) + (base.kurtosis - 1) * squared(C[:, 0]) + 2 * base.skew * v @ C[:, 0]
    if setup.family is DIAGONAL:
        return 0.0 if base.skew else base.kurtosis * squared(C)
    return squared(C)  # the part in m alone, which is the same in every family
