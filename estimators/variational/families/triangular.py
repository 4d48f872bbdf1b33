"""C is a Cholesky factor: the usual full-covariance family."""

import math
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ...arrays import Array, Ops, Shape, dot_both_ways, flatten, times, unbuffered
from .family import Family, OuterProducts

_BAND = 8
LARGE = 192  # the dimension from which one gradient is written in bands


class Triangular(Family):
    name = "triangular"
    complete = closed_form = diagonal_entropy = True
    guide = "AutoMultivariateNormal"

    def pattern(self, d: int) -> np.ndarray:
        return np.tri(d)

    def pack(self, xp: Ops, matrices: Array) -> Array:
        if isinstance(matrices, np.ndarray):  # np.tril builds its mask at every call
            return matrices * _lower(matrices.shape[-1], matrices.dtype)
        return xp.tril(matrices)

    def bands(self, shape: Shape, numbers: int) -> list[tuple[slice, ...]]:
        ends = [0]
        while ends[-1] < shape[0]:  # rows × (start + rows) = numbers
            ends.append(max((ends[-1] + math.isqrt(ends[-1] ** 2 + 4 * numbers)) // 2, ends[-1] + 1))
        return [(slice(start, end), slice(end)) for start, end in pairwise(ends)]

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        if not (panels := _panels(u)):
            return super().apply(xp, C, u)
        rows, out = flatten(u), np.empty(u.shape, u.dtype)
        for start, end in panels:
            np.matmul(rows[:, :end], C[start:end, :end].T, out=flatten(out)[:, start:end])
        return out

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        if not isinstance(u, np.ndarray):
            return xp.keep_lower(v.mT * u if u.shape[-2] == 1 else v.mT @ u)
        if u.ndim == 3 and len(u) == 1 and u.shape[2] >= LARGE:
            return self.outer(xp, v[0], u[0])[None]
        if u.ndim == 2 and len(u) == 1 and u.shape[1] >= LARGE:
            return _one_outer(v[0], u[0])
        if u.ndim != 2 or not (panels := _panels(u) or _thin_panels(u)):
            return super().outer(xp, v, u)
        out = np.empty((u.shape[1], u.shape[1]), u.dtype)
        with unbuffered():
            for start, end in panels:
                np.matmul(v[:, start:end].T, u[:, :end], out=out[start:end, :end])
                out[start:end, start:end] *= _lower(end - start, out.dtype)
                out[start:end, end:] = 0
        return out

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        return xp.solve_triangular(C.T if transpose else C, flatten(v).T, not transpose).T.reshape(v.shape)

    def log_det(self, xp: Ops, C: Array) -> Array:
        return xp.log(xp.abs(xp.diagonal(C))).sum()

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        return xp.diag(1 / xp.diagonal(C))

    def less_entropy(self, xp: Ops, G: Array, C: Array, weight: Array) -> Array:
        return xp.add_to_diagonal(G, -weight / C.diagonal())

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

    def best_for(self, precision: np.ndarray) -> np.ndarray:
        """It comes without inverting the precision."""
        return np.tril(np.linalg.inv(np.linalg.cholesky(precision[::-1, ::-1])).T[::-1, ::-1])


def _running_sums(xp: Ops, x: Array) -> Array:
    """Along the last axis. cumsum is not vectorised, so in few dimensions a product is faster."""
    if x.shape[-1] > 64:
        return xp.cumsum(x, -1)
    row = xp.ones_like(flatten(x)[0])
    return times(x, xp.triu(row[:, None] * row))


@lru_cache(maxsize=8)
def _lower(d: int, dtype: np.dtype) -> np.ndarray:
    return np.tri(d, dtype=dtype)


def _one_outer(v: np.ndarray, u: np.ndarray) -> np.ndarray:
    """Whole rows, zeros and all: writing memory in order is faster than skipping the zeros' products."""
    out, so_far = np.empty((len(u), len(u)), u.dtype), np.zeros_like(u)
    with unbuffered():
        for start, end in _thin_panels(u[None]):
            so_far[start:end] = u[start:end]
            np.multiply(v[start:end, None], so_far, out=out[start:end])
            out[start:end, start:end] *= _lower(end - start, out.dtype)
    return out


def _panels(u: Array) -> list[tuple[int, int]]:
    """Bands of C's rows, for NumPy to skip the zeros above the diagonal. None where that would not pay."""
    d = u.shape[-1]
    if d < 96 or not isinstance(u, np.ndarray) or u.size < 32 * d:
        return []
    width = 8 * math.ceil(d / min(d // 48, 6) / 8)
    return [(start, min(start + width, d)) for start in range(0, d, width)]


def _thin_panels(u: np.ndarray) -> list[tuple[int, int]]:
    """For a few particles, whose gradient costs no more than writing it does."""
    d = u.shape[1]
    return [(start, min(start + 64, d)) for start in range(0, d, 64)] if d >= LARGE else []


TRIANGULAR = Triangular()
