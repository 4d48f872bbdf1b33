"""The local bracket's integrals for logistic regression under a Gaussian base. Each is in one dimension."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ..arrays import row_dots
from ..models.likelihoods.logistic import Logistic
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from .affine import OneRow, affine_esn, free_norms
from .quadrature import ERROR, SlopeMoments, slope_moments


class GaussianIntegrals:
    """It offers what `LocalIntegrals` in local.py lists."""

    mean_error = 0.0  # no more than rounding, and `widened` allows for it

    def __init__(self, setup: Setup, model: Logistic) -> None:
        self.model, self.C, self.sampler = model, setup.C, setup.sampler
        self.P, self.prior = setup.family.pattern(model.d), model.prior.pull(setup.m, setup.C)
        self.spreads = model.spreads(setup.point)
        self.moments = slope_moments(model.predictor(setup.m), self.spreads, setup.width)
        self.residuals = self.moments.residual

    def chunks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray, SlopeMoments]]:
        """Rows, their features, the unit vectors c with t = cᵀu (0 where the logit is fixed), and moments."""
        for rows in self.model.chunks():
            X, s = self.model.X[rows], self.spreads[rows]
            directions = X @ self.C / np.where(s > 0, s, 1)[:, None]
            yield rows, X, directions, SlopeMoments(*(column[rows] for column in self.moments))

    @cached_property
    def mean(self) -> tuple[np.ndarray, np.ndarray]:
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
    def one_row(self) -> OneRow:
        """Each row's gradient is a + Bu + ψ(cᵀu)·x, whose weighted square needs only ψ's Hermite moments."""
        assert self.sampler is not None
        P, n = self.P, self.model.n
        a, B = (part / n for part in self.prior)
        weights, out, prior_esn = 1 + P.sum(1), np.empty((2, n)), affine_esn(a, B, GAUSSIAN, P)
        for rows, X, c, e in self.chunks():
            tilted, along = X * ((c * c) @ P.T), c @ B.T
            cross = (
                e.h0 * (X @ (weights * a))
                + e.h2 * (tilted @ a)
                + e.h1 * row_dots(X, weights * along + 2 * (c @ (P * B).T))
                + e.h3 * row_dots(tilted, along)
            )
            A = a + e.h0[:, None] * X
            out[:, rows] = (
                prior_esn + 2 * cross + e.k0 * ((X * X) @ weights) + e.k2 * row_dots(tilted, X),
                row_dots(A, A) + free_norms(B, P, X, e.h1[:, None] * c),
            )
        return OneRow(*(out @ self.sampler.inverse_probabilities).tolist())

    def widened(self, esn: float, side: int) -> float:
        lengths = np.sqrt(row_dots(self.model.X, self.model.X)).sum()
        slack = 8 * ERROR * math.sqrt(self.C.shape[1] + 3) * lengths
        return max(math.sqrt(esn) * (1 + side * ERROR) + side * slack, 0.0) ** 2
