"""Ceilings on E‖Σ x_n r_n‖², given only each row's root mean square ρ_n.

For any positive λ, ‖Σ x_n r_n‖² ≤ ‖Xᵀdiag(λ)X‖₂ · Σ r_n²/λ_n.
"""

import numpy as np

from ..models.gram import gram, gram_norm
from ..models.regression import Regression


def residual_bound(model: Regression, rho: np.ndarray) -> float:
    """With λ = ρ."""
    norm = gram_norm(model.X, rho) if model.lean else np.linalg.eigvalsh(gram(model.X, rho))[-1]
    return float(norm * rho.sum())


def residual_bounds(model: Regression, rho: np.ndarray) -> tuple[float, float]:
    """With λ = ρ, and with the best λ that a few fixed-point steps find."""
    X, plain = model.X, residual_bound(model, rho)
    if not plain:
        return plain, plain
    best, root = plain, np.eye(model.d)
    for _ in range(12 if X.size < 5e6 else 4):
        reach = np.concatenate([np.linalg.norm(X[rows] @ root, axis=1) for rows in model.chunks()])
        reach = np.maximum(reach, 1e-9 * reach.max())
        A = gram(X, rho / reach)
        best = min(best, float(np.linalg.eigvalsh(A)[-1] * (rho @ reach)))
        root = A @ root
        root /= np.linalg.norm(root)
    return plain, best
