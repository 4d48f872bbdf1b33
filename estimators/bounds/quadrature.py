"""Gaussian expectations of the logistic function, to an absolute error below `ERROR` at any scale.

σ(μ + st) has poles at a distance π/s from t = −μ/s. For small s they are far away, and Gauss–Hermite
converges fast. Otherwise the line is cut into panels, none much wider than its distance from the poles
or than the Gaussian's own scale, on which Gauss–Legendre converges geometrically.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

ERROR = 1e-12
_REACH = 9.5  # the Gaussian's mass beyond it, even weighted by t⁴, is below 1e-16
_EVEN = np.linspace(-_REACH, _REACH, 9)
_AROUND = np.array([-36.0, -18, -8, -3, 0, 3, 8, 18, 36])  # logits; σ is within 3e-16 of a step beyond them
_LEGENDRE = np.polynomial.legendre.leggauss(14)
_HERMITE = np.polynomial.hermite_e.hermegauss(28)
_SMOOTH = 0.5
_NORMAL = 1 / np.sqrt(2 * np.pi)


def nodes(mu: np.ndarray, s: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Groups of (row numbers, t, η = μ + st, weights), such that E h = Σ weights · h along each row."""
    smooth = s <= _SMOOTH
    for rows in _split(np.flatnonzero(smooth), 1024):
        t, weights = _HERMITE[0][None], _HERMITE[1][None] * _NORMAL
        yield rows, t, mu[rows, None] + s[rows, None] * t, weights
    for rows in _split(np.flatnonzero(~smooth), 128):
        steep = np.clip((_AROUND - mu[rows, None]) / s[rows, None], -_REACH, _REACH)
        edges = np.sort(np.column_stack([steep, np.tile(_EVEN, (len(rows), 1))]))
        half = np.diff(edges)[..., None] / 2
        t = (edges[:, :-1, None] + half * (1 + _LEGENDRE[0])).reshape(len(rows), -1)
        weights = (half * _LEGENDRE[1]).reshape(len(rows), -1) * np.exp(-t * t / 2) * _NORMAL
        yield rows, t, mu[rows, None] + s[rows, None] * t, weights


def _split(rows: np.ndarray, size: int) -> Iterator[np.ndarray]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


class SlopeMoments(NamedTuple):
    """For each row, with ψ(t) = σ(μ + st) and He_k the Hermite polynomials."""

    h0: np.ndarray  # E ψ·He_k, for k = 0 to 3
    h1: np.ndarray
    h2: np.ndarray
    h3: np.ndarray
    k0: np.ndarray  # E ψ²·He_k, for k = 0 and 2
    k2: np.ndarray
    residual: np.ndarray  # ρ: the distance of ψ from the affine functions, under the weight t² + d


def slope_moments(mu: np.ndarray, s: np.ndarray, d: int) -> SlopeMoments:
    out = np.empty((7, len(mu)))
    for rows, t, eta, weights in nodes(mu, s):
        psi, he2 = special.expit(eta), t * t - 1
        weighted = psi * weights
        h = [weighted.sum(1), _dots(weighted, t), _dots(weighted, he2), _dots(weighted, t * (he2 - 2))]
        error = psi - (h[0] + h[2] / (d + 1))[:, None] - (h[1] + h[3] / (d + 3))[:, None] * t
        residual = np.sqrt(_dots(error * error, weights * (he2 + d + 1)))
        out[:, rows] = *h, _dots(weighted, psi), _dots(weighted * psi, he2), residual
    return SlopeMoments(*out)


def loss_moments(mu: np.ndarray, s: np.ndarray) -> np.ndarray:
    """E φ, E φ′ and E φ″ for each row, with φ(η) = log(1 + e^η)."""
    out = np.empty((3, len(mu)))
    for rows, _, eta, weights in nodes(mu, s):
        e = np.exp(-np.abs(eta))
        large = 1 / (1 + e)
        values = np.maximum(eta, 0) + np.log1p(e), np.where(eta > 0, large, e * large), e * large * large
        out[:, rows] = [_dots(value, weights) for value in values]
    return out


def _dots(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a @ b[0] if len(b) == 1 else np.einsum("ij,ij->i", a, b)
