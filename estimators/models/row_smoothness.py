"""Each row's own smoothness is found with no N × d × d array, and no second copy of the data.

Row n carries 1/N of the prior, so its largest Hessian is M_n = precision/N + θ x_n x_nᵀ.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import row_dots, squared
from ..variational.bases import Base
from ..variational.point import Point
from .regression import Regression
from .sparse_rows import row_squares


class Norms(NamedTuple):
    """The smoothness bounds need only ‖a‖², ‖B‖² and aᵀB1. They are arrays if there are many (a, B)."""

    location: Any
    scale: Any
    cross: Any

    @classmethod
    def of(cls, a: np.ndarray, B: np.ndarray) -> "Norms":
        """Take the norms of one vector and one matrix, which may be packed."""
        return cls(squared(a), squared(B), float(a @ B.reshape(len(a), -1).sum(1)))

    def dense_esn(self, base: Base, d: int) -> Any:
        return (d + 1) * self.location + (d + base.kurtosis) * self.scale + 2 * base.skew * self.cross

    def dense_variance(self, base: Base, d: int) -> Any:
        return d * self.location + (d + base.kurtosis - 1) * self.scale + 2 * base.skew * self.cross


class RowNorms(NamedTuple):
    """These are the norms of (A(m − z̄_n), AC) for each row n, whose own stationary point is z̄_n."""

    scalar: Norms  # with A = ‖M_n‖₂·I
    matrix: Norms  # with A = M_n


def row_constants(model: Regression) -> np.ndarray:
    """Return each row's ‖M_n‖₂, or after rescaling an upper bound on it."""
    return model.prior.spectrum[-1] / model.n + model.theta * row_squares(model.X)


def row_norms(model: Regression, point: Point) -> RowNorms:
    compute = _from_products if model.matrix_free else _from_matrices
    distance, cross, *with_matrix = compute(model, point)
    L2 = row_constants(model) ** 2
    return RowNorms(Norms(L2 * distance, L2 * squared(point.packed), L2 * cross), Norms(*with_matrix))


def _from_matrices(model: Regression, point: Point) -> np.ndarray:
    """Return ‖v‖² and vᵀC1 for v = m − z̄_n, and then the three norms of (M_n v, M_n C)."""
    prior, theta, m, C = model.prior, model.theta, point.m, point.C
    B = np.dot(prior.precision, C) / model.n
    out = np.empty((5, model.n))
    for rows in model.chunks():
        X = model.X[rows]
        away = np.dot(X, prior.covariance) * model.n  # a row's stationary point lies along this
        slopes = model.row_roots(model.predictor(prior.center, rows), row_dots(X, away))
        V = (m - prior.center) + slopes[:, None] * away
        A = np.dot(V, prior.precision) / model.n + theta * row_dots(X, V)[:, None] * X
        W = theta * (X @ C)
        out[:, rows] = (
            row_dots(V, V),
            V @ C.sum(1),
            row_dots(A, A),
            squared(B) + 2 * row_dots(X @ B, W) + row_dots(X, X) * row_dots(W, W),
            A @ B.sum(1) + row_dots(A, X) * W.sum(1),
        )
    return out


def _from_products(model: Regression, point: Point) -> np.ndarray:
    """Return the same five for an isotropic prior centred on 0, where v = m + βx and M_n v = cm + αx."""
    theta, m, c, squares = model.theta, point.m, model.prior.precision / model.n, row_squares(model.X)
    sums = point.packed.reshape(model.d, -1).sum(1)
    along_m, along_sums = model.X @ m, model.X @ sums
    beta = model.row_roots(model.predictor(model.prior.center), squares / c) / c
    alpha = c * beta + theta * (along_m + beta * squares)
    return np.array(
        [
            np.maximum(squared(m) + beta * (2 * along_m + beta * squares), 0),
            m @ sums + beta * along_sums,
            np.maximum(c * c * squared(m) + alpha * (2 * c * along_m + alpha * squares), 0),
            c * c * squared(point.packed) + theta * (2 * c + theta * squares) * model.spreads(point) ** 2,
            c * (c * (m @ sums) + alpha * along_sums) + theta * (c * along_m + alpha * squares) * along_sums,
        ]
    )
