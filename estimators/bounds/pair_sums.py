"""The series bracket's sums over all pairs of rows, in tiles, so that no N × N matrix is stored.

In the notation of docs/brackets.md, the sums of degree k are over n and m, with R = c_nᵀc_m.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..variational.families import DENSE, Family

TILE = 128  # rows, so that five square tiles stay in a core's own cache
# The matrices of `PairSums` at degree 1, and R. The tilted one is not symmetric, so its mirror follows it.
Tile = tuple[np.ndarray, np.ndarray]


class PairSums(NamedTuple):
    """Each is a sum over the degrees k from 2 on."""

    location: float  # of x_nᵀx_m R^k b_nk b_mk
    free: float  # of Σ_i p_i x_ni x_mi R^k b_nk b_mk
    tilted: float  # of √((k + 1)(k + 2)) Σ_i T_ni x_ni x_mi R^k b_n,k+2 b_mk
    derivative: float  # of k Σ_ij P_ij x_ni x_mi c_nj c_mj R^(k−1) b_nk b_mk


def pair_sums(X: np.ndarray, c: np.ndarray, b: np.ndarray, family: Family) -> PairSums:
    """For rows X, their unit directions c, and coefficients b that reach two beyond the last degree."""
    if family is not DENSE:
        return masked_sums(_strips(X, c, family), b)
    k, own, raised = _coefficients(b)
    plain, tilted = _dense(X, c, own, raised)
    return PairSums(plain.sum(), X.shape[1] * plain.sum(), tilted.sum(), k @ plain)


def _coefficients(b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    k = np.arange(2, len(b) - 2)
    return k, b[2:-2], np.sqrt((k + 1) * (k + 2))[:, None] * b[4:]


def tiles(n: int) -> list[slice]:
    return [slice(start, start + TILE) for start in range(0, n, TILE)]


def _from(parts: list[slice], first: int) -> Iterator[tuple[slice, int]]:
    """The tiles on and beyond the diagonal, with the number of times that each counts."""
    return ((tile, 2 if place else 1) for place, tile in enumerate(parts[first:]))


def _dense(X: np.ndarray, c: np.ndarray, own: np.ndarray, raised: np.ndarray) -> np.ndarray:
    """Every entry of C is free, so each of the four matrices is a multiple of x_nᵀx_m R^k."""
    both, parts = np.stack([own, raised], axis=1), tiles(len(X))
    total = np.zeros((len(own), 2, 2))
    for place, left in enumerate(parts):
        for right, times in _from(parts, place):
            R = c[left] @ c[right].T
            matrix, pulled = (X[left] @ X[right].T) * R, np.empty((len(own), 2, R.shape[1]))
            for k in range(len(own)):
                matrix *= R
                np.matmul(both[k, :, left], matrix, out=pulled[k])
            total += times * (pulled @ both[..., right].mT)
    return np.array([total[:, 0, 0], (total[:, 0, 1] + total[:, 1, 0]) / 2])


def _strips(X: np.ndarray, c: np.ndarray, family: Family) -> Iterator[Callable[[slice], Tile]]:
    P = family.pattern(X.shape[1])
    tilted = X * ((c * c) @ P.T)

    def strip(left: slice) -> Callable[[slice], Tile]:
        rows = np.stack([X[left], X[left] * P.sum(1), tilted[left]])
        free_products = family.outer_products(X[left], c[left])

        def tile(right: slice) -> Tile:
            R = c[left] @ c[right].T
            matrices = np.empty((5, *R.shape))
            np.matmul(rows, X[right].T, out=matrices[:3])
            np.matmul(X[left], tilted[right].T, out=matrices[3])
            matrices[:4] *= R
            matrices[4] = free_products(X[right], c[right])
            return matrices, R

        return tile

    return map(strip, tiles(len(X)))


def masked_sums(strips: Iterable[Callable[[slice], Tile]], b: np.ndarray) -> PairSums:
    """From a function for each of the `tiles` of rows, which gives its `Tile` with any other."""
    (degrees, own, raised), parts = _coefficients(b), tiles(b.shape[1])
    before = np.stack([own, own, raised, own, own], axis=1)[:, :, None]
    after = np.stack([own, own, own, raised, own], axis=1)
    total = np.zeros((len(own), 5))
    for place, (left, tile) in enumerate(zip(parts, strips, strict=True)):
        for right, times in _from(parts, place):
            matrices, R = tile(right)
            pulled = np.empty((len(own), 5, 1, R.shape[1]))
            for k in range(len(own)):
                matrices *= R
                np.matmul(before[k, ..., left], matrices, out=pulled[k])
            total += times * np.einsum("kjn,kjn->kj", pulled[:, :, 0], after[..., right])
    sums = total.T
    return PairSums(sums[0].sum(), sums[1].sum(), (sums[2] + sums[3]).sum() / 2, degrees @ sums[4])
