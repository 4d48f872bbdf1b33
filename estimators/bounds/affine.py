"""Closed forms for a gradient that is affine in the noise: g = a + Bu."""

from typing import NamedTuple

import numpy as np

from ..arrays import row_dots, squared
from ..variational.bases import Base


class OneRow(NamedTuple):
    """For the energy estimator that draws one row."""

    esn: float
    mean_square: float  # the same with the noise u averaged out first


def affine_esn(a: np.ndarray, B: np.ndarray, base: Base, P: np.ndarray) -> float:
    """E‖(g, P∘guᵀ)‖²."""
    free = P * B
    rows = (1 + P.sum(1)) @ (a * a + np.einsum("ij,ij->i", B, B))
    return float(rows + 2 * base.skew * a @ free.sum(1) + (base.kurtosis - 1) * squared(free))


def free_norms(B: np.ndarray, P: np.ndarray, X: np.ndarray, W: np.ndarray) -> np.ndarray:
    """‖P∘(B + x wᵀ)‖² for each row."""
    return squared(P * B) + 2 * row_dots(X @ (P * B), W) + row_dots((X * X) @ P, W * W)


def affine_rows(
    A: np.ndarray, B: np.ndarray, X: np.ndarray, W: np.ndarray, base: Base, P: np.ndarray
) -> np.ndarray:
    """For each row's gradient a + (B + x wᵀ)u, where a, x and w are the rows of A, X and W.

    It gives the ESN, the squared norm of the mean, and the variance in m, without forming that matrix.
    """
    free = free_norms(B, P, X, W)
    spread = row_dots(B, B) + X * (2 * (W @ B.T) + X * row_dots(W, W)[:, None])
    esn = (A * A + spread) @ (1 + P.sum(1)) + (base.kurtosis - 1) * free
    if base.skew:
        esn += 2 * base.skew * row_dots(A, (P * B).sum(1) + X * (W @ P.T))
    return np.array([esn, row_dots(A, A) + free, spread.sum(1)])
