"""The Gaussian target, on which every quantity has a closed form."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from gradnoise.datasets.errors import InputError

from ..arrays import Array, Arrays, Ops, times
from ..batches import Batch
from .model import Model, Smoothness


class Quadratic(Model):
    """f(z) = ½ (z − center)ᵀ hessian (z − center) + constant.

    `hessian` is a positive definite matrix, or its spectrum, which is then put in a seeded random basis.
    """

    name = "quadratic"

    def __init__(self, hessian: ArrayLike, center: ArrayLike | None = None, constant: float = 0.0) -> None:
        M = np.asarray(hessian, dtype=float)
        if M.ndim not in (1, 2) or not M.size or M.shape[0] != M.shape[-1] or not np.isfinite(M).all():
            raise InputError(f"A quadratic needs a finite spectrum or square matrix, not shape {M.shape}.")
        if M.ndim == 1:
            basis = np.linalg.qr(np.random.default_rng(0).standard_normal((len(M), len(M))))[0]
            M = (basis * M) @ basis.T
        self.d, self.constant = len(M), float(constant)
        self.M = (M + M.T) / 2
        self.center = np.zeros(self.d) if center is None else np.asarray(center, dtype=float)
        if self.center.shape != (self.d,) or not np.isfinite(self.center).all():
            raise InputError(f"The center must be {self.d} finite numbers, not shape {self.center.shape}.")
        if np.abs(M - self.M).max() > 1e-8 * np.abs(M).max():
            raise InputError("A quadratic's Hessian must be symmetric.")
        try:
            np.linalg.cholesky(self.M)
        except np.linalg.LinAlgError:
            raise InputError("A quadratic's Hessian must be positive definite.") from None
        self.arrays = {"M": self.M, "center": self.center}

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        v = z - arrays["center"]
        return 0.5 * (times(v, arrays["M"]) * v).sum(-1) + self.constant

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return times(z - arrays["center"], arrays["M"])

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return arrays["M"][None]

    @cached_property
    def smoothness(self) -> Smoothness:
        spectrum = np.linalg.eigvalsh(self.M)
        return Smoothness(self.center, float(spectrum[-1]), max(float(spectrum[0]), 0.0), self.M, self.M)

    @property
    def quadratic(self) -> "Quadratic":
        return self
