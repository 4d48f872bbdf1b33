"""Closed forms for a gradient that is affine in the noise: g = a + Bu."""

from typing import Any, NamedTuple

import numpy as np

from ..bases import Base


def squared(x: np.ndarray) -> float:
    return float(np.vdot(x, x))


def affine_esn(a: np.ndarray, B: np.ndarray, base: Base, P: np.ndarray) -> float:
    """E‖(g, P∘guᵀ)‖²."""
    free = P * B
    rows = (1 + P.sum(1)) @ (a * a + np.einsum("ij,ij->i", B, B))
    return float(rows + 2 * base.skew * a @ free.sum(1) + (base.kurtosis - 1) * squared(free))


class Norms(NamedTuple):
    """‖a‖², ‖B‖² and aᵀB1, for one (a, B) or as arrays for many. The smoothness bounds need no more."""

    location: Any
    scale: Any
    cross: Any

    @classmethod
    def of(cls, a: np.ndarray, B: np.ndarray) -> "Norms":
        return cls(squared(a), squared(B), float(a @ B.sum(1)))

    def dense_esn(self, base: Base, d: int) -> Any:
        return (d + 1) * self.location + (d + base.kurtosis) * self.scale + 2 * base.skew * self.cross

    def dense_variance(self, base: Base, d: int) -> Any:
        return d * self.location + (d + base.kurtosis - 1) * self.scale + 2 * base.skew * self.cross
