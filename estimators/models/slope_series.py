"""A row's slope under a Gaussian q, as a series in Hermite polynomials."""

from dataclasses import dataclass

import numpy as np

ERROR = 1e-12


@dataclass(frozen=True)
class SlopeSeries:
    """ψ(t) = φ′(μ + st) = mean + Σ_k b_k·He_k(t)/√k! for a standard normal t, with a column for each row.

    A column of coefficients is within `ERROR`·size of the truth in length, with its mean, and a moment
    within `ERROR`·size². The derivative's moment may be off by `steepness`² times that.
    """

    mean: np.ndarray
    coefficients: np.ndarray  # b_k in row k, and zeros in row 0
    square: np.ndarray  # E (ψ − mean)²
    weighted_square: np.ndarray  # E t²(ψ − mean)²
    derivative_square: np.ndarray  # E ψ′²
    size: np.ndarray
    steepness: np.ndarray

    def tail(self, degree: int) -> np.ndarray:
        """E r², E t²r² and E r′², where r is the series beyond `degree`. It needs two more coefficients.

        Parseval's identity gives each as the whole less the head.
        """
        b, k = self.coefficients[: degree + 3], np.arange(degree + 3)[:, None]
        head = b[: degree + 1] ** 2
        times_t = np.sqrt(k[1:]) * b[1:]  # the coefficients of t·(ψ − mean), up to degree + 1
        times_t[1:] += np.sqrt(k[1:-1]) * b[:-2]
        return np.array(
            [
                self.square - head.sum(0),
                self.weighted_square - (times_t**2).sum(0) + (k[-2:] * b[-2:] ** 2).sum(0),
                self.derivative_square - (k[:-2] * head).sum(0),
            ]
        )

    def tail_error(self, degree: int) -> np.ndarray:
        """How far each of those three may be from the truth."""
        error, growth = ERROR * self.size**2, 8 * np.sqrt(degree + 3)
        return np.array([4 * error, growth * error, growth * error * self.steepness**2])
