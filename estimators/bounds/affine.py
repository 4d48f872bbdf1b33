"""Closed forms for a gradient that is affine in the noise: g = a + Bu."""

import numpy as np

from ..arrays import squared
from ..variational.bases import Base


def affine_esn(a: np.ndarray, B: np.ndarray, base: Base, P: np.ndarray) -> float:
    """E‖(g, P∘guᵀ)‖²."""
    free = P * B
    rows = (1 + P.sum(1)) @ (a * a + np.einsum("ij,ij->i", B, B))
    return float(rows + 2 * base.skew * a @ free.sum(1) + (base.kurtosis - 1) * squared(free))
