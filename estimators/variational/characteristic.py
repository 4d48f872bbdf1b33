"""The bases' characteristic functions φ(x) = E e^(ixu), and what is known of their tails."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

Ratios = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
MOST_DEGREES_OF_FREEDOM = 200  # Student's t costs a step of a recurrence for every two
_EVEN = range(4, 66, 2)


@dataclass(frozen=True, eq=False)
class Characteristic:
    ratios: Callable[[np.ndarray], Ratios]  # φ, φ′/φ, φ″/φ and φ‴/φ, which are real if the base is symmetric
    envelope: Callable[[np.ndarray], np.ndarray]  # at least |φ|, and it never rises with |x|
    norms: Mapping[float, float]  # for some p > 3, a ceiling on (E|cᵀu|^p)^(1/p) for every unit vector c
    cost: int = 1  # of a value, as a multiple of the Laplace base's


def _norms(log_moment: Callable[[float], float], orders: list[float] | range = _EVEN) -> dict[float, float]:
    return {p: math.exp(log_moment(p) / p) for p in orders}


def _log_gaussian_moment(p: float) -> float:
    return p / 2 * math.log(2) + math.lgamma((p + 1) / 2) - math.lgamma(0.5)


def _uniform(x: np.ndarray) -> Ratios:
    """φ = sin(y)/y with y = √3·x. Its recurrence cancels near 0, and a Taylor series takes over there."""
    y = math.sqrt(3) * x
    small = np.abs(y) < 0.05
    inverse, sine, cosine = 1 / np.where(small, 1, y), np.sin(y), np.cos(y)
    derivatives = [sine * inverse]
    for order, top in enumerate((cosine, -sine, -cosine), start=1):
        derivatives.append((top - order * derivatives[-1]) * inverse)
    taylor, near = np.polynomial.Polynomial([1, 0, -1 / 6, 0, 1 / 120, 0, -1 / 5040, 0, 1 / 362880]), y[small]
    for order, derivative in enumerate(derivatives):
        derivative[small] = taylor.deriv(order)(near)
    value, first, second, third = derivatives
    value[np.abs(value) < 1e-8] = 1e-8  # at a zero of φ, this costs less accuracy than dividing would
    inverse = math.sqrt(3) / value
    return value, first * inverse, math.sqrt(3) * second * inverse, 3 * third * inverse


def _rademacher(x: np.ndarray) -> Ratios:
    tangent = np.tan(x)
    return np.cos(x), -tangent, np.full_like(x, -1.0), tangent


def _laplace(x: np.ndarray) -> Ratios:
    value = 1 / (1 + x * x / 2)
    first = -x * value
    return value, first, 2 * first * first - value, 6 * first * (first * first - value)


def _exponential(x: np.ndarray) -> Ratios:
    pole = 1 / (1 - 1j * x)
    first, square = 1j * (pole - 1), pole * pole
    third = first * (first * first - 3 * square) - 2j * square * pole
    return np.exp(-1j * x) * pole, first, first * first - square, third


def _gentle_envelope(x: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(1 + x * x)


# No sum of a symmetric base has larger even moments than a Gaussian's, if the base itself has none larger.
UNIFORM = Characteristic(_uniform, _gentle_envelope, _norms(_log_gaussian_moment), cost=2)
RADEMACHER = Characteristic(_rademacher, np.ones_like, _norms(_log_gaussian_moment))
# For a mixture of Gaussians, and for a base with no negative cumulant, one coordinate has the largest.
LAPLACE = Characteristic(
    _laplace, lambda x: 1 / (1 + x * x / 2), _norms(lambda p: math.lgamma(p + 1) - p / 2 * math.log(2))
)
EXPONENTIAL = Characteristic(_exponential, _gentle_envelope, _norms(lambda p: math.lgamma(p + 1)), cost=2)


def student_t(nu: float) -> Characteristic | None:
    """φ is the Matérn function M_a(y) = 2(y/2)^a K_a(y)/Γ(a), with a = ν/2 and y = √(ν − 2)·|x|."""
    if nu > MOST_DEGREES_OF_FREEDOM:
        return None
    a, root = nu / 2, math.sqrt(nu - 2)
    steps = math.ceil(a) - 2
    lowest = a - steps - 1  # in (0, 1]

    def matern(order: float, y: np.ndarray) -> np.ndarray:
        return 2 * (y / 2) ** order * special.kv(order, y) / math.gamma(order)

    def ratios(x: np.ndarray) -> Ratios:
        x = np.clip(x, -600 / root, 600 / root)  # beyond it, φ and its derivatives are below 1e-170
        y = np.maximum(root * np.abs(x), 1e-100)
        if lowest == 1:  # the functions for whole orders are several times faster
            last = y * special.k1(y)
            value = last + y * y / 2 * special.k0(y)
        else:
            last, value = matern(lowest, y), matern(lowest + 1, y)
        square = y * y / 4
        for order in lowest + 1 + np.arange(steps):
            before, last, value = last, value, value + square * last / (order * (order - 1))
        one_below, two_below = last / value, before / value
        third = x * ((nu - 1) * (a - 1) / (a - 2) * two_below - (nu - 2) * one_below)
        return value, -x * one_below, (nu - 2) - (nu - 1) * one_below, third

    def log_moment(p: float) -> float:
        mixing = p / 2 * math.log(a - 1) + math.lgamma(a - p / 2) - math.lgamma(a)
        return _log_gaussian_moment(p) + mixing

    orders = [3 + (nu - 3) * share for share in (0.2, 0.4, 0.6, 0.8, 0.9, 0.95)]
    cost = (3 if lowest == 1 else 20) + steps // 8
    return Characteristic(ratios, lambda x: ratios(x)[0], _norms(log_moment, orders), cost)
