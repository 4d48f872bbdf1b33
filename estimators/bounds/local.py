"""The local bracket: logistic regression under a Gaussian base, from one-dimensional integrals.

Each coordinate of g is projected on the affine functions of u, under the weight that the family
gives it. The projection's ESN is a floor, and a bound on what is left makes it a ceiling.
"""

import math
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from ..arrays import row_dots
from ..models.likelihoods.logistic import Logistic
from ..models.regression import gram
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from .affine import affine_esn
from .quadrature import ERROR, SlopeMoments, slope_moments


class LocalIntegrals:
    def __init__(self, model: Logistic, m: np.ndarray, C: np.ndarray, P: np.ndarray) -> None:
        self.model, self.C, self.P = model, C, P
        self.spreads = np.concatenate([np.linalg.norm(model.X[rows] @ C, axis=1) for rows in model.chunks()])
        self.moments = slope_moments(model.predictor(m), self.spreads, model.d)
        self.prior = np.dot(model.prior.precision, m - model.prior.center), np.dot(model.prior.precision, C)

    def chunks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray, SlopeMoments]]:
        """Rows, their features, the unit vectors c with t = cᵀu (0 where the logit is fixed), and moments."""
        for rows in self.model.chunks():
            X, s = self.model.X[rows], self.spreads[rows]
            directions = X @ self.C / np.where(s > 0, s, 1)[:, None]
            yield rows, X, directions, SlopeMoments(*(column[rows] for column in self.moments))

    @cached_property
    def mean(self) -> tuple[np.ndarray, np.ndarray]:
        """E g and E guᵀ."""
        B = sum(X.T @ (e.h1[:, None] * c) for _, X, c, e in self.chunks())
        return self.prior[0] + self.model.X.T @ self.moments.h0, self.prior[1] + B

    @cached_property
    def projected_esn(self) -> float:
        a, B = np.zeros_like(self.mean[0]), np.zeros_like(self.C)
        for _, X, c, e in self.chunks():
            tilted = X * ((c * c) @ self.P.T)
            a += tilted.T @ e.h2
            B += tilted.T @ (e.h3[:, None] * c)
        weights = 1 + self.P.sum(1)
        a, B = self.mean[0] + a / weights, self.mean[1] + B / (weights[:, None] + 2 * self.P)
        return affine_esn(a, B, GAUSSIAN, self.P)

    @cached_property
    def residual_bound(self) -> float:
        rho = self.moments.residual
        return float(np.linalg.eigvalsh(gram(self.model.X, rho))[-1] * rho.sum())

    @cached_property
    def tuned_residual_bound(self) -> float:
        """‖XᵀΛX‖₂ · Σρ²/λ holds for any positive λ. A few fixed-point steps improve on λ = ρ."""
        X, rho, best = self.model.X, self.moments.residual, self.residual_bound
        if not best:
            return best
        root = np.eye(self.model.d)
        for _ in range(12 if X.size < 5e6 else 4):
            reach = np.concatenate([np.linalg.norm(X[rows] @ root, axis=1) for rows in self.model.chunks()])
            reach = np.maximum(reach, 1e-9 * reach.max())
            A = gram(X, rho / reach)
            best = min(best, float(np.linalg.eigvalsh(A)[-1] * (rho @ reach)))
            root = A @ root
            root /= np.linalg.norm(root)
        return best

    def widened(self, esn: float, side: int) -> float:
        """`esn` moved outwards by more than the quadrature's error can have moved it or the mean."""
        lengths = np.sqrt(row_dots(self.model.X, self.model.X)).sum()
        slack = 8 * ERROR * math.sqrt(self.model.d + 3) * lengths
        return max(math.sqrt(esn) * (1 + side * ERROR) + side * slack, 0.0) ** 2


@lru_cache(maxsize=1)
def local_integrals(setup: Setup) -> LocalIntegrals | None:
    """The integrals for this setup, or None where they do not apply."""
    if isinstance(setup.model, Logistic) and setup.base is GAUSSIAN:
        return LocalIntegrals(setup.model, setup.m, setup.C, setup.family.pattern(setup.model.d))
    return None
