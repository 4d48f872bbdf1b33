"""Coordinates around a q in which it is about standard, so that L-BFGS is at ease whatever its scale."""

import numpy as np

from ..backends.numpy import OPS
from ..variational.point import Point


class Chart:
    """x = 0 is `origin`. The location moves along the `whitener`'s columns, or else along those of C.

    A family that holds every covariance has the scale CT, for a T of the same pattern. In any other, each
    entry moves in units of its row's spread. The diagonal moves by its logarithm.
    """

    def __init__(self, origin: Point, whitener: Point | None) -> None:
        self.origin, self.whitener, d = origin, whitener or origin, len(origin.m)
        self.family, self.free = origin.family, origin.family.free(d)
        self.shifts = self.whitener.width
        self.size = self.shifts + int(self.free.sum())
        self.on_diagonal = self.family.from_diagonal(OPS, np.ones(d)) > 0
        spreads = origin.spreads.reshape(-1, *[1] * (origin.packed.ndim - 1))
        self.units = np.where(self.on_diagonal, origin.packed, spreads)

    def _step(self, x: np.ndarray) -> np.ndarray:
        T = np.zeros(self.free.shape)
        T[self.free] = x[self.shifts :]
        T[self.on_diagonal] = np.exp(T[self.on_diagonal])
        return T

    def point(self, x: np.ndarray) -> Point:
        C, T, along = self.origin.packed, self._step(x), self.whitener
        moved = C @ T if self.family.complete else np.where(self.on_diagonal, 0, C) + self.units * T
        return Point(
            self.family, self.origin.m + along.family.apply(OPS, along.packed, x[: self.shifts]), moved
        )

    def gradient(self, x: np.ndarray, in_m: np.ndarray, in_C: np.ndarray) -> np.ndarray:
        """In x, from the gradient at `point(x)`."""
        G = self.origin.packed.T @ in_C if self.family.complete else self.units * in_C
        G[self.on_diagonal] *= self._step(x)[self.on_diagonal]
        return np.concatenate([self.whitener.family.project(self.whitener.packed, in_m), G[self.free]])
