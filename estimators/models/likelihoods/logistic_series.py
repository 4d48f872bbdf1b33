"""The logistic function's Hermite series, from σ(η) = ½ + ∫ sin(ωη)/sinh(πω) dω over ω > 0.

The midpoint rule with step 2π/L is exact for a smoothed square wave, which follows σ until |η| nears L.
So its error has a bound, and it needs no more nodes for a steep row than for a gentle one.
docs/quadrature.md derives the constants.
"""

import numpy as np

from ...arrays import row_dots
from ..slope_series import SlopeSeries

_REACH = 11.0  # standard deviations of the logit, beyond which lies a mass of 4e-28
_MARGIN = 36.0  # logits, beyond which σ is within 3e-16 of a step
_HIGHEST = 13.0  # the frequency at which ω³/sinh(πω) has fallen to 1e-14
_ROWS = 256


def logistic_series(mu: np.ndarray, s: np.ndarray, degree: int) -> SlopeSeries:
    """With the coefficients up to `degree` + 2."""
    reach = _REACH * s + _MARGIN
    mu = np.clip(mu, -reach, reach)
    step = 2 * np.pi / (np.abs(mu) + reach)
    highest = _HIGHEST / np.maximum(s * _HIGHEST / (np.sqrt(degree + 2) + 9), 1)
    counts = np.ceil(highest / step).astype(int)
    b, moments = np.empty((degree + 3, len(mu))), np.empty((3, len(mu)))
    order = np.argsort(counts)
    for start in range(0, len(mu), _ROWS):
        rows = order[start : start + _ROWS]
        b[:, rows], moments[:, rows] = _integrate(mu[rows], s[rows], step[rows], counts[rows].max(), degree)
    mean = b[0].copy()
    b[0] = 0
    square = moments[0] - mean**2
    weighted_square = moments[1] - mean * (mean + 2 * np.sqrt(2) * b[2])
    return SlopeSeries(mean, b, square, weighted_square, moments[2], np.ones_like(s), np.maximum(s, 1))


def _integrate(
    mu: np.ndarray, s: np.ndarray, step: np.ndarray, count: int, degree: int
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and E ψ², E t²ψ² and E ψ′², which follow from σ² = σ − σ′ and σ′² = (σ′ − σ‴)/6."""
    omega = step[:, None] * (np.arange(count) + 0.5)
    y = omega * s[:, None]
    weights = step[:, None] * np.exp(-y * y / 2) / np.sinh(np.pi * omega)
    sine, cosine = np.sin(omega * mu[:, None]), np.cos(omega * mu[:, None])
    squared = sine - omega * cosine
    moments = np.array(
        [
            0.5 + row_dots(weights, squared),
            0.5 + row_dots(weights * (1 - y * y), squared),
            s * s / 6 * row_dots(weights * (omega + omega**3), cosine),
        ]
    )
    b = np.empty((degree + 3, len(mu)))
    for k in range(degree + 3):  # E e^(iyt)·He_k(t) = (iy)^k·e^(−y²/2)
        b[k] = (-1) ** (k // 2) * row_dots(weights, cosine if k % 2 else sine)
        weights *= y / np.sqrt(k + 1)
    b[0] += 0.5
    return b, moments
