"""A regression's features, dense or sparse: the operations that the two spell differently."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from gradnoise.datasets.sparse import is_sparse

from ..arrays import Array, Ops, row_dots

Matrix = Any  # a NumPy array or a SciPy csr_array


class SparseBatch(NamedTuple):
    """Batches of sparse rows, as (..., B, L) arrays. Zeros bring each row up to the longest one's length."""

    values: Array
    columns: Array
    d: int

    @classmethod
    def of(cls, xp: Ops, X: Any, window: Array, rows: Array, d: int) -> "SparseBatch":
        """From X as a backend holds it. `window` counts from 0 to L − 1."""
        places = X.indptr[rows][..., None] + window
        inside = places < X.indptr[rows + 1][..., None]
        places = places * inside
        return cls(X.data[places] * inside, X.indices[places], d)

    def predict(self, xp: Ops, z: Array) -> Array:
        """z (..., K, d) times each row: (..., K, B)."""
        *lead, size, longest = self.columns.shape
        picked = xp.take_along(z, self.columns.reshape(*lead, 1, size * longest))
        return (picked.reshape(*picked.shape[:-1], size, longest) * self.values[..., None, :, :]).sum(-1)

    def pull(self, slopes: np.ndarray) -> np.ndarray:
        """The sum of the rows, weighted by `slopes` (..., K, B): (..., K, d). It is for NumPy alone."""
        terms, lead = slopes[..., None] * self.values[..., None, :, :], slopes.shape[:-1]
        starts = self.d * np.arange(np.prod(lead)).reshape(*lead, 1, 1)
        total = np.zeros((*lead, self.d), terms.dtype)
        np.add.at(total.reshape(-1), (starts + self.columns[..., None, :, :]).ravel(), terms.ravel())
        return total

    def toarray(self) -> np.ndarray:
        size = self.values.shape[-2]
        return self.pull(
            np.broadcast_to(np.eye(size, dtype=self.values.dtype), (*self.values.shape[:-1], size))
        )


def dense(X: Matrix | SparseBatch) -> np.ndarray:
    return X if isinstance(X, np.ndarray) else X.toarray()


def scaled(X: Matrix, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Matrix:
    """A copy of X with each row, or each column, times its factor."""
    if not is_sparse(X):
        return X * (columns if rows is None else rows[:, None])
    factors = np.asarray(columns)[X.indices] if rows is None else np.repeat(rows, np.diff(X.indptr))
    return scipy.sparse.csr_array((X.data * factors, X.indices, X.indptr), X.shape)


def row_squares(X: Matrix) -> np.ndarray:
    """Each row's squared length."""
    return (X * X).sum(1) if is_sparse(X) else row_dots(X, X)


def column_squares(X: Matrix, weights: np.ndarray) -> np.ndarray:
    """The diagonal of Xᵀdiag(weights)X."""
    return weights @ (X * X) if is_sparse(X) else np.einsum("n,ni,ni->i", weights, X, X)
