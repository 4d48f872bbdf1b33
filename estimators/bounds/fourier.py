"""Expectations of the logistic function under any base, from σ(η) = ½ + ∫ sin(ωη)/sinh(πω) dω over ω > 0.

The coordinates of u are independent, so the mean of e^(iωη) times powers of them is a product of the
base's characteristic function and its derivatives. docs/quadrature.md derives the rule and its error.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..variational.bases import Base
from ..variational.characteristic import Characteristic

ERROR = 1e-7  # in E[σ·w·f] and E[σ²·w], where w is a family's weight with mean 1, and f is 1 or cᵀu
PANEL = 8  # nodes, which are summed together
_MARGIN = math.log(32 / ERROR)  # logits
_BLOCK = 2**14  # numbers in a temporary array, so that a dozen stay in a core's own cache


class Rule(NamedTuple):
    """For each row, the midpoint rule on `panels`·`PANEL` frequencies that are `step` apart."""

    mu: np.ndarray
    step: np.ndarray
    panels: np.ndarray  # as floats, since a rule that is far too large must still be counted


def choose_rule(base: Base, mu: np.ndarray, V: np.ndarray) -> Rule:
    """For logits μ + vᵀu, with a row of V for each."""
    assert base.characteristic is not None
    norms = base.characteristic.norms
    deviations = min(math.log(norm) + math.log(16 * norm**3 / ERROR) / (p - 3) for p, norm in norms.items())
    reach = math.exp(deviations) * np.linalg.norm(V, axis=1) + _MARGIN
    mu = np.clip(mu, -reach, reach)
    step = 2 * np.pi / (np.abs(mu) + reach)
    highest = _highest_frequency(base.characteristic, base.kurtosis**0.75 * math.sqrt(V.shape[1]), V)
    return Rule(mu, step, np.ceil(highest / step / PANEL))


def _highest_frequency(characteristic: Characteristic, moment: float, V: np.ndarray) -> np.ndarray:
    """By bisection, where the nodes that are left out sum to less than a quarter of `ERROR`.

    A term has powers of at most two coordinates, so all but the two fastest to decay still count.
    """
    rest, largest = np.sort(np.abs(V), axis=1)[:, :-2], np.abs(V).max(1)
    low, high = 0.1 / np.maximum(largest * math.sqrt(V.shape[1]), 1), np.full(len(V), 9.0)
    for _ in range(6):
        omega = np.sqrt(low * high)
        decay = characteristic.envelope(omega[:, None] * rest).prod(1)
        beyond = -(2 + omega) * np.log(np.tanh(np.pi * omega / 2)) / np.pi
        enough = moment * decay * beyond < ERROR / 4
        low, high = np.where(enough, low, omega), np.where(enough, omega, high)
    return high


class Moments(NamedTuple):
    """Of σ(μ + vᵀu), for each row. The arrays after the first two have a column for each coordinate j."""

    mean: np.ndarray  # E σ
    square: np.ndarray  # E σ²
    first: np.ndarray  # E σ u_j
    second: np.ndarray  # E σ u_j²
    square_second: np.ndarray  # E σ² u_j²
    third: np.ndarray  # E σ u_j ‖u‖²
    tilted: np.ndarray  # for each scaling x of the rows, Σ_n x_ni Σ_k P_ik E σ_n u_j u_k², of shape (d, d)


def integrate(
    base: Base, rule: Rule, V: np.ndarray, P: np.ndarray, X: np.ndarray, scales: np.ndarray
) -> Moments:
    """`scales` has one row of weights on the rows of X for each matrix that `tilted` is to hold."""
    assert base.characteristic is not None
    n, d = V.shape
    plain, by_coordinate = np.zeros((n, 2)), np.zeros((n, 5, d))
    tilted = np.zeros((len(scales), d, d))
    for rows, omega in _panels(rule, d):
        value, first, second, third = base.characteristic.ratios(omega[..., None] * V[rows, None])
        wave = rule.step[rows, None] / np.sinh(np.pi * omega) * np.exp(1j * omega * rule.mu[rows, None])
        wave *= value.prod(-1)
        # The real part of each of these, times a ratio, is a node's term.
        odd, even, squared = -wave, 1j * wave, (1j + omega) * wave
        if np.isrealobj(first):
            odd, even, squared = odd.real, even.real, squared.real
        own = first * second - third  # corrects the product of two ratios where both are of one coordinate
        sums = [
            np.stack([odd, -odd * second.sum(-1)], axis=1) @ first,
            np.stack([even, squared], axis=1) @ second,
            odd[:, None] @ own,
        ]
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        by_coordinate[rows[starts]] += np.add.reduceat(np.concatenate(sums, axis=1).real, starts)
        plain[rows[starts]] -= np.add.reduceat(np.stack([even.sum(1), squared.sum(1)], axis=1).real, starts)
        left = (second.reshape(-1, d) @ P.T).reshape(second.shape) * X[rows, None]
        for matrix, scale in zip(tilted, scales, strict=True):
            weighted = left * (odd * scale[rows, None])[..., None]
            matrix -= (weighted.reshape(-1, d).T @ first.reshape(-1, d)).real
    first, crossed, second, square_second, own = by_coordinate.transpose(1, 0, 2)
    own = own + base.skew / 2
    tilted += P * ((X * scales[..., None]).mT @ own)
    mean, square = plain.T + 0.5
    return Moments(mean, square, first, second + 0.5, square_second + 0.5, crossed + own, tilted)


def _panels(rule: Rule, d: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of panels, in the order of their rows: each panel's row, and its frequencies."""
    ends = np.cumsum(rule.panels.astype(int))
    size = max(_BLOCK // (PANEL * d), 16)
    for start in range(0, ends[-1], size):
        panels = np.arange(start, min(start + size, ends[-1]))
        rows = np.searchsorted(ends, panels, side="right")
        places = panels - ends[rows] + rule.panels[rows]
        yield rows, rule.step[rows, None] * (PANEL * places[:, None] + np.arange(PANEL) + 0.5)
