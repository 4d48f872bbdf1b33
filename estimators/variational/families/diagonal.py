"""Mean-field: C is diagonal, and is packed as a vector."""

from collections.abc import Callable

import numpy as np

from ...arrays import Array, Ops
from .family import Family


class Diagonal(Family):
    name = "diagonal"
    closed_form = True
    largest_matrix = 1024
    guide = "AutoDiagonalNormal"

    def pattern(self, d: int) -> np.ndarray:
        return np.eye(d)

    def free(self, d: int) -> np.ndarray:
        return np.ones(d, bool)

    def pack(self, xp: Ops, matrices: Array) -> Array:
        return xp.einsum("...ii->...i", matrices)

    def unpack(self, xp: Ops, C: Array) -> Array:
        return xp.diag(C)

    def restrict(self, xp: Ops, packed: Array) -> Array:
        return packed

    def diagonal(self, xp: Ops, C: Array) -> Array:
        return C

    def from_diagonal(self, xp: Ops, s: Array) -> Array:
        return s

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        return u * C

    def project(self, C: np.ndarray, v: np.ndarray) -> np.ndarray:
        return v * C

    def multiply(
        self, xp: Ops, C: Array, product: Callable[[Array], Array], diagonal: Callable[[], Array]
    ) -> Array:
        return diagonal() * C

    def spreads_along(self, X: np.ndarray, C: np.ndarray) -> np.ndarray:
        return np.linalg.norm(X * C, axis=1)

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        return v / C

    def log_det(self, xp: Ops, C: Array) -> Array:
        return xp.log(xp.abs(C)).sum()

    def entropy_loss(self, xp: Ops, C: Array) -> Array:
        return xp.log(C).sum()

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        return 1 / C

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        return (v * u).sum(-2)


DIAGONAL = Diagonal()
