"""These are ceilings on E‖Σ x_n r_n‖², given only each row's root mean square ρ_n.

For any positive λ, ‖Σ x_n r_n‖² ≤ ‖Xᵀdiag(λ)X‖₂ · Σ r_n²/λ_n.
"""

from typing import NamedTuple

import numpy as np

from ..models.regression import Regression


class ResidualBounds(NamedTuple):
    plain: float  # with λ = ρ
    tuned: float  # with the best λ that a few fixed-point steps find


def residual_bound(model: Regression, rho: np.ndarray) -> float:
    """Return the ceiling that λ = ρ gives."""
    return float(model.gram(rho).norm() * rho.sum())


def residual_bounds(model: Regression, rho: np.ndarray) -> ResidualBounds:
    """Return that ceiling and a tuned one, which takes d × d matrices to find."""
    X, plain = model.X, residual_bound(model, rho)
    if not plain:
        return ResidualBounds(plain, plain)
    best, root = plain, np.eye(model.d)
    for _ in range(12 if X.size < 5e6 else 4):
        reach = np.concatenate([np.linalg.norm(X[rows] @ root, axis=1) for rows in model.chunks()])
        reach = np.maximum(reach, 1e-9 * reach.max())
        gram = model.gram(rho / reach)
        best = min(best, float(gram.norm() * (rho @ reach)))
        root = gram.times(root)
        root /= np.linalg.norm(root)
    return ResidualBounds(plain, best)
