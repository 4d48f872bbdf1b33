"""Every built-in regression has a Gaussian prior."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..backends.numpy import OPS
from ..variational.point import Point


class Pull(NamedTuple):
    """The prior's gradient at z = m + Cu is a + Bu."""

    a: np.ndarray
    B: np.ndarray


@dataclass(frozen=True, eq=False)
class Prior:
    """Its energy is ½ (z − center)ᵀ precision (z − center) + constant. The precision may be a scalar."""

    precision: float | np.ndarray
    center: np.ndarray
    constant: float

    @classmethod
    def isotropic(cls, variance: float, d: int) -> "Prior":
        return cls(1 / variance, np.zeros(d), d / 2 * math.log(2 * math.pi * variance))

    @cached_property
    def is_isotropic(self) -> bool:
        return np.ndim(self.precision) == 0

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.precision * np.eye(len(self.center)) if self.is_isotropic else np.asarray(self.precision)

    @cached_property
    def spectrum(self) -> np.ndarray:
        return np.atleast_1d(self.precision) if self.is_isotropic else np.linalg.eigvalsh(self.matrix)

    @cached_property
    def covariance(self) -> float | np.ndarray:
        return 1 / self.precision if self.is_isotropic else np.linalg.inv(self.matrix)

    def pull(self, m: np.ndarray, C: np.ndarray) -> Pull:
        """Return the prior's gradient at m + Cu, as a function of u."""
        return Pull(np.dot(self.precision, m - self.center), np.dot(self.precision, C))

    def pull_within(self, point: Point) -> Pull:
        """Return the `pull` at this point, with only the entries of B that are free in its family."""
        if self.is_isotropic:
            return self.pull(point.m, point.packed)
        B = point.family.left_multiply(OPS, self.matrix, point.packed)
        return Pull(self.matrix @ (point.m - self.center), B)
