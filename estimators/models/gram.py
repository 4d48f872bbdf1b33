"""The Gram operator Xᵀdiag(weights)X is the data's part of a regression's Hessian.

It comes in two forms with the same methods. `Gram` makes and holds its d × d matrix, and `MatrixFreeGram`
works from products with X. `choose_gram` picks one for a model, from the memory budget.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from gradnoise.datasets.sparse import is_sparse

from ..memory_budget import matrix_fits
from .prior import Prior
from .sparse_rows import Matrix, column_squares, dense, row_squares, scaled

FEW_ROWS = 64  # for so few, the N × N matrix with the same eigenvalues is made
MOST_ITERATIONS = 2000  # of conjugate gradients, in one call of `solve`


@dataclass(frozen=True, eq=False)
class Gram:
    """This operator is Xᵀdiag(weights)X, for weights that are not negative."""

    X: Matrix
    weights: np.ndarray

    fewest_rows = 256  # that are worth taking from X at once, however wide it is

    @staticmethod
    def size(d: int) -> int:
        """Return about how many numbers such an operator holds beside X."""
        return d * d

    @cached_property
    def matrix(self) -> np.ndarray:
        """The d × d matrix is made on first use, with no copy of a dense X."""
        X, weights = self.X, self.weights
        if is_sparse(X):
            return dense(X.T @ scaled(X, weights))
        step = max(2**19 // X.shape[1], Gram.fewest_rows)
        total = np.zeros((X.shape[1], X.shape[1]), X.dtype)
        for start in range(0, len(X), step):
            part = X[start : start + step] * np.sqrt(weights[start : start + step, None])
            total += part.T @ part
        return total

    def diagonal(self) -> np.ndarray:
        return column_squares(self.X, self.weights)

    def times(self, V: np.ndarray) -> np.ndarray:
        """Multiply by the columns of V. The matrix is used only if V is at least as large as it."""
        if V.shape[1] >= len(V):
            return self.matrix @ V
        return self.X.T @ (self.weights[:, None] * (self.X @ V))

    def norm(self) -> float:
        """Return the largest eigenvalue."""
        return float(np.linalg.eigvalsh(self.matrix)[-1])

    def solve(self, prior: Prior, b: np.ndarray) -> np.ndarray:
        """Solve (this operator + the prior's precision) x = b, or raise `LinAlgError`."""
        return np.linalg.solve(self.matrix + prior.matrix, b)


class MatrixFreeGram(Gram):
    """This form iterates with products, and makes its `matrix` only for a caller that holds one as large."""

    fewest_rows = 1

    @staticmethod
    def size(d: int) -> int:
        return d

    def norm(self) -> float:
        """Find the largest eigenvalue by Lanczos iteration, and round it up by the length of the residual."""
        X = self.X
        n, trace = X.shape[0], float(self.weights @ row_squares(X))
        if not 0 < trace < np.inf:
            return trace
        root = np.sqrt(self.weights / trace)
        if n <= FEW_ROWS:
            return trace * float(np.linalg.eigvalsh(root[:, None] * dense(X @ X.T) * root)[-1])
        operator = scipy.sparse.linalg.LinearOperator(
            (n, n), lambda v: root * (X @ ((root * v) @ X)), dtype=float
        )
        start = np.random.default_rng(0).standard_normal(n)
        values, vectors = scipy.sparse.linalg.eigsh(operator, 1, which="LA", v0=start, tol=1e-10)
        value, vector = values[0], vectors[:, 0]
        return trace * float(value + np.linalg.norm(operator @ vector - value * vector))

    def solve(self, prior: Prior, b: np.ndarray) -> np.ndarray:
        """Use conjugate gradients, preconditioned by the diagonal. The prior must be isotropic."""
        X, shape, diagonal = self.X, (len(b), len(b)), prior.precision + self.diagonal()
        operator = scipy.sparse.linalg.LinearOperator
        solution, unfinished = scipy.sparse.linalg.cg(
            operator(shape, lambda v: prior.precision * v + (self.weights * (X @ v)) @ X, dtype=float),
            b,
            rtol=1e-6,
            maxiter=MOST_ITERATIONS,
            M=operator(shape, lambda v: v / diagonal, dtype=float),
        )
        if unfinished:
            raise np.linalg.LinAlgError
        return solution


def choose_gram(d: int, share: float) -> type[Gram]:
    """Return the form that holds its matrix if that fits in this share of the budget, and else the other."""
    return Gram if matrix_fits(d, share) else MatrixFreeGram
