"""Xᵀdiag(weights)X for non-negative weights: the matrix itself, or its norm with no d × d array."""

import numpy as np
import scipy

from gradnoise.datasets.sparse import is_sparse

from .sparse_rows import Matrix, dense, row_squares, scaled

FEW_ROWS = 64  # for so few, the N × N matrix with the same eigenvalues is made


def gram(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """It makes no copy of a dense X."""
    if is_sparse(X):
        return dense(X.T @ scaled(X, weights))
    step = max(2**19 // X.shape[1], 256)
    total = np.zeros((X.shape[1], X.shape[1]), X.dtype)
    for start in range(0, len(X), step):
        part = X[start : start + step] * np.sqrt(weights[start : start + step, None])
        total += part.T @ part
    return total


def gram_norm(X: Matrix, weights: np.ndarray) -> float:
    """The largest eigenvalue by Lanczos iteration, rounded up by the length of its residual."""
    n, trace = X.shape[0], float(weights @ row_squares(X))
    if not 0 < trace < np.inf:
        return trace
    root = np.sqrt(weights / trace)
    if n <= FEW_ROWS:
        return trace * float(np.linalg.eigvalsh(root[:, None] * dense(X @ X.T) * root)[-1])
    operator = scipy.sparse.linalg.LinearOperator(
        (n, n), lambda v: root * (X @ ((root * v) @ X)), dtype=float
    )
    start = np.random.default_rng(0).standard_normal(n)
    values, vectors = scipy.sparse.linalg.eigsh(operator, 1, which="LA", v0=start, tol=1e-10)
    value, vector = values[0], vectors[:, 0]
    return trace * float(value + np.linalg.norm(operator @ vector - value * vector))
