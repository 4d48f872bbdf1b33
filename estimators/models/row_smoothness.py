"""Each row's own smoothness, in chunks: no N × d × d array, and no second copy of the data.

Row n carries 1/N of the prior, so its largest Hessian is M_n = precision/N + θ x_n x_nᵀ.
"""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import row_dots, squared
from ..models.regression import Regression
from ..variational.bases import Base


class Norms(NamedTuple):
    """‖a‖², ‖B‖² and aᵀB1, for one (a, B) or as arrays for many. The smoothness bounds need no more."""

    location: Any
    scale: Any
    cross: Any

    @classmethod
    def of(cls, a: np.ndarray, B: np.ndarray) -> "Norms":
        return cls(squared(a), squared(B), float(a @ B.sum(1)))

    def dense_esn(self, base: Base, d: int) -> Any:
        return (d + 1) * self.location + (d + base.kurtosis) * self.scale + 2 * base.skew * self.cross

    def dense_variance(self, base: Base, d: int) -> Any:
        return d * self.location + (d + base.kurtosis - 1) * self.scale + 2 * base.skew * self.cross


def row_constants(model: Regression) -> np.ndarray:
    """‖M_n‖₂, or after rescaling an upper bound on it."""
    return model.prior.spectrum[-1] / model.n + model.theta * row_dots(model.X, model.X)


def row_norms(model: Regression, m: np.ndarray, C: np.ndarray) -> tuple[Norms, Norms]:
    """For each row the norms of (A(m − z̄_n), AC): first with A = ‖M_n‖₂·I, then with A = M_n."""
    prior, theta = model.prior, model.theta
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
    L2 = row_constants(model) ** 2
    return Norms(L2 * out[0], L2 * squared(C), L2 * out[1]), Norms(*out[2:])
