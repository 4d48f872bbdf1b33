"""In the mean-field family C is diagonal, and is packed as a vector."""

from collections.abc import Callable, Mapping

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Ops
from ...memory_budget import OPTIONAL, matrix_fits
from .family import Family, OuterProducts


class Diagonal(Family):
    name = "diagonal"
    closed_form = True
    matrix_share = OPTIONAL
    guide = "AutoDiagonalNormal"

    def pattern(self, d: int) -> np.ndarray:
        return np.eye(d)

    def dimension_refusal(self, d: int) -> str | None:
        return None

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

    def arrays(self, C: np.ndarray) -> dict[str, np.ndarray]:
        return {"s": C}

    def from_arrays(self, d: int, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        if "C" in arrays and matrix_fits(d):
            return super().from_arrays(d, arrays).copy()  # a view would keep the matrix in memory
        if "F" in arrays or any(name not in arrays or arrays[name].shape != (d,) for name in ("m", "s")):
            given = ", ".join(f"{name} of shape {array.shape}" for name, array in arrays.items())
            or_matrix = ", or arrays named m and C" if matrix_fits(d) else ""
            raise InputError(
                f"A point of the diagonal family has the scale diag(s). In {d:,} dimensions it needs m and s "
                f"of shape ({d},){or_matrix}. This one has {given}."
            )
        return arrays["s"]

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
        return v[..., 0, :] * u[..., 0, :] if v.shape[-2] == u.shape[-2] == 1 else (v * u).sum(-2)

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        own = v * u
        return lambda other_v, other_u: own @ (other_v * other_u).T


DIAGONAL = Diagonal()
