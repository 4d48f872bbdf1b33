"""Families: which entries of C are free, and the linear algebra that follows from it.

C and its gradient are held packed: a d × d matrix, or for the diagonal family a vector, so that
nothing there costs more than O(d). Vectors are rows, in arrays of shape (..., d).
"""

import math
from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..arrays import Array, Ops, dot_both_ways, dot_each, flatten, times

OuterProducts = Callable[[np.ndarray, np.ndarray], np.ndarray]
_BAND = 8


class Dense:
    """Every entry is free. The other families override what their structure makes cheaper."""

    name = "dense"

    def pattern(self, d: int) -> np.ndarray:
        """The 0/1 matrix P of free entries."""
        return np.ones((d, d))

    def pack(self, xp: Ops, matrices: Array) -> Array:
        """The free entries of (..., d, d) matrices."""
        return matrices

    def unpack(self, xp: Ops, C: Array) -> Array:
        return C

    def restrict(self, xp: Ops, packed: Array) -> Array:
        """A packed array with zeros outside the family."""
        return self.pack(xp, packed)

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        """Cu."""
        return times(u, C.T)

    def left_multiply(self, xp: Ops, H: Array, C: Array) -> Array:
        """P∘HC, packed, for (..., d, d) matrices H."""
        return self.pack(xp, times(H, C))

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        """C⁻¹v, or C⁻ᵀv."""
        return xp.linalg.solve(C.T if transpose else C, flatten(v).T).T.reshape(v.shape)

    def log_det(self, xp: Ops, C: Array) -> Array:
        return xp.linalg.slogdet(C)[1]

    def entropy_loss(self, xp: Ops, C: Array) -> Array:
        """For differentiating only: `log_det`'s gradient at any sign, without its absolute value."""
        return self.log_det(xp, C)

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        """P∘C⁻ᵀ, packed."""
        return xp.linalg.inv(C).T

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        """Σ_k P∘v_k u_kᵀ, packed, for v and u of shape (..., K, d)."""
        return self.pack(xp, v.mT @ u)

    def outer_norm(self, xp: Ops, v: Array, u: Array) -> tuple[Array, Array]:
        """The squares in `outer` for (S, K, d) inputs, summed by estimate and by row. It forms no matrix."""
        if u.shape[1] == 1:
            lengths = dot_each(xp, u, u)
            return dot_each(xp, v, v) * lengths, lengths @ flatten(v * v)
        return dot_both_ways(xp, v, (u @ u.mT) @ v)

    def prefers_factors(self, particles: int, d: int) -> bool:
        """Whether `outer_norm` is cheaper than forming each matrix."""
        return 2 * particles < d

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        """A function of other rows: the inner product of each P∘vuᵀ here with each of theirs."""
        return lambda other_v, other_u: (v @ other_v.T) * (u @ other_u.T)


class Triangular(Dense):
    name = "triangular"

    def pattern(self, d: int) -> np.ndarray:
        return np.tri(d)

    def pack(self, xp: Ops, matrices: Array) -> Array:
        if isinstance(matrices, np.ndarray):  # np.tril builds its mask at every call
            return matrices * _lower(matrices.shape[-1], matrices.dtype)
        return xp.tril(matrices)

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        if not (panels := _panels(u)):
            return super().apply(xp, C, u)
        rows, out = flatten(u), np.empty(u.shape, u.dtype)
        for start, end in panels:
            np.matmul(rows[:, :end], C[start:end, :end].T, out=flatten(out)[:, start:end])
        return out

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        if u.ndim != 2 or not (panels := _panels(u)):
            return super().outer(xp, v, u)
        out = np.zeros((u.shape[1], u.shape[1]), u.dtype)
        for start, end in panels:
            np.matmul(v[:, start:end].T, u[:, :end], out=out[start:end, :end])
            out[start:end, start:end] *= _lower(end - start, out.dtype)
        return out

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        return xp.solve_triangular(C.T if transpose else C, flatten(v).T, not transpose).T.reshape(v.shape)

    def log_det(self, xp: Ops, C: Array) -> Array:
        return xp.log(xp.abs(xp.diagonal(C))).sum()

    def entropy_loss(self, xp: Ops, C: Array) -> Array:
        return xp.log(C.diagonal()).sum()

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        return xp.diag(1 / xp.diagonal(C))

    def outer_norm(self, xp: Ops, v: Array, u: Array) -> tuple[Array, Array]:
        total, by_row = dot_both_ways(xp, v * v, _running_sums(xp, u * u))
        for lag in range(1, u.shape[1]):
            sums = _running_sums(xp, u[:, lag:] * u[:, :-lag])
            more, more_by_row = dot_both_ways(xp, v[:, lag:] * v[:, :-lag], sums)
            total, by_row = total + 2 * more, by_row + 2 * more_by_row
        return total, by_row

    def prefers_factors(self, particles: int, d: int) -> bool:
        return particles * (particles + 1) < d

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        """Entries near the diagonal are formed. The rest of each band of rows is a full rectangle."""
        bands = [slice(start, start + _BAND) for start in range(0, v.shape[1], _BAND)]
        index = np.arange(v.shape[1])
        i, j = np.nonzero((index[:, None] >= index) & (index[:, None] // _BAND == index // _BAND))
        near = v[:, i] * u[:, j]

        def with_others(other_v: np.ndarray, other_u: np.ndarray) -> np.ndarray:
            total = near @ (other_v.T[i] * other_u.T[j])
            earlier = np.zeros_like(total)
            for before, band in pairwise(bands):
                earlier += u[:, before] @ other_u[:, before].T
                total += (v[:, band] @ other_v[:, band].T) * earlier
            return total

        return with_others


def _running_sums(xp: Ops, x: Array) -> Array:
    """Along the last axis. cumsum is not vectorised, so in few dimensions a product is faster."""
    if x.shape[-1] > 64:
        return xp.cumsum(x, -1)
    row = xp.ones_like(flatten(x)[0])
    return times(x, xp.triu(row[:, None] * row))


@lru_cache(maxsize=8)
def _lower(d: int, dtype: np.dtype) -> np.ndarray:
    return np.tri(d, dtype=dtype)


def _panels(u: Array) -> list[tuple[int, int]]:
    """Bands of C's rows, for NumPy to skip the zeros above the diagonal. None where that would not pay."""
    d = u.shape[-1]
    if d < 96 or not isinstance(u, np.ndarray) or u.size < 32 * d:
        return []
    width = 8 * math.ceil(d / min(d // 48, 6) / 8)
    return [(start, min(start + width, d)) for start in range(0, d, width)]


class Diagonal(Dense):
    name = "diagonal"

    def pattern(self, d: int) -> np.ndarray:
        return np.eye(d)

    def pack(self, xp: Ops, matrices: Array) -> Array:
        return xp.einsum("...ii->...i", matrices)

    def unpack(self, xp: Ops, C: Array) -> Array:
        return xp.diag(C)

    def restrict(self, xp: Ops, packed: Array) -> Array:
        return packed

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        return u * C

    def left_multiply(self, xp: Ops, H: Array, C: Array) -> Array:
        return self.pack(xp, H) * C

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

    def prefers_factors(self, particles: int, d: int) -> bool:
        return False

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        free = v * u
        return lambda other_v, other_u: free @ (other_v * other_u).T


Family = Dense
DENSE, TRIANGULAR, DIAGONAL = Dense(), Triangular(), Diagonal()
FAMILIES = {family.name: family for family in (DENSE, TRIANGULAR, DIAGONAL)}
