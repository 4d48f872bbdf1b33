"""The series bracket: a regression's variance under a Gaussian base, to any accuracy and with no draws.

Each row's slope is cut off at a degree of its Hermite series. Mehler's formula gives all of the variance
but the tail's own share, which is not negative and has a ceiling. docs/brackets.md has the proof.
"""

import hashlib
import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import row_dots, squared
from ..backends.numpy import OPS
from ..models.regression import Regression
from ..models.slope_series import ERROR, SlopeSeries
from ..setup import Setup
from .affine import affine_rows
from .forms import Form, Parts
from .kinds import Range
from .pair_sums import PairSums, pair_sums
from .residual import residual_bound

AIM = 1.01  # ceiling ÷ floor
DEGREES = (16, 24, 32, 48, 64, 96, 128, 192, 256)
LARGEST_SLOPE = 1e100
MOST_ROWS = 20_000
MOST_PRODUCTS = 2 * 10**10  # rows² × dimensions
MOST_POWERS = 10**10  # rows² × degree

# The sums over pairs are the same for every estimator, batch and number of particles at one point.
_known_sums: WeakKeyDictionary[Regression, dict[tuple[bytes, str, int], PairSums]] = WeakKeyDictionary()


class SeriesBracket(NamedTuple):
    variance: Range
    esn: Range
    degree: int  # at which the series was cut off, or 0 if that is not what parts the two ends


def series_refusal(model: Regression) -> str | None:
    """Why the series is left out at this size, or None."""
    most = min(MOST_ROWS, math.isqrt(MOST_PRODUCTS // model.d))
    if model.n <= most:
        return None
    return (
        "The series bracket is left out, because its cost grows as the square of the number of rows. "
        f"In {model.d:,} dimensions it is computed for up to {most:,} rows, and there are {model.n:,}."
    )


def series_bracket(setup: Setup, model: Regression, form: Form) -> SeriesBracket | None:
    """At the first degree that is seen to reach `AIM`, or else the highest that the work limit allows.

    It is None if the slopes are too large for float64.
    """
    rows = _Rows(setup, model)
    degrees = [degree for degree in DEGREES if degree * model.n**2 <= MOST_POWERS]
    with np.errstate(all="ignore"):
        series = model.slope_series(rows.mu, rows.s, degrees[0])
    if not (series.size < LARGEST_SLOPE).all():
        return None
    bracket = _Expansion(rows, form, series).bracket(degrees[0])
    if bracket.variance.high <= AIM * bracket.variance.low or not bracket.degree:
        return bracket
    expansion = _Expansion(rows, form, model.slope_series(rows.mu, rows.s, degrees[-1]))
    for degree in degrees[1:]:
        # The ceiling on the tail is cheap, so it shows which degree is worth its sums.
        gap = Parts(expansion.tail_bound(degree)).variance(setup)
        if gap <= (AIM - 1) * bracket.variance.low or degree == degrees[-1]:
            bracket = expansion.bracket(degree)
            if bracket.variance.high <= AIM * bracket.variance.low or not bracket.degree:
                break
    return bracket


class _Rows:
    """Row n's logit is μ_n + s_n·c_nᵀu, where c_n is a unit vector, or 0 if the logit is fixed."""

    def __init__(self, setup: Setup, model: Regression) -> None:
        self.setup, self.model, self.X, self.P = setup, model, model.X, setup.family.pattern(model.d)
        self.c = model.X @ setup.C
        self.mu, self.s = model.predictor(setup.m), np.linalg.norm(self.c, axis=1)
        self.c /= np.where(self.s > 0, self.s, 1)[:, None]
        self.tilted = self.X * ((self.c * self.c) @ self.P.T)
        self.lengths = np.linalg.norm(self.X, axis=1)
        self.prior = model.prior.pull(setup.m, setup.C)

    def sums(self, b: np.ndarray) -> PairSums:
        digest = hashlib.sha256(b.tobytes() + self.setup.C.tobytes()).digest()
        known, key = _known_sums.setdefault(self.model, {}), (digest, self.setup.family.name, len(b))
        if key not in known:
            known[key] = pair_sums(self.X, self.c, b, self.setup.family)
        return known[key]


class _Affine(NamedTuple):
    """The affine part of what stands for g: a + Bu + Σ_n x_n (level_n + slope_n·c_nᵀu)."""

    a: np.ndarray
    B: np.ndarray
    level: np.ndarray
    slope: np.ndarray

    def total(self, rows: _Rows) -> tuple[np.ndarray, np.ndarray]:
        return self.a + self.level @ rows.X, self.B + rows.X.T @ (self.slope[:, None] * rows.c)


class _Expansion:
    def __init__(self, rows: _Rows, form: Form, series: SlopeSeries) -> None:
        self.rows, self.form, self.series, self.setup = rows, form, series, rows.setup
        model, self.b = rows.model, series.coefficients
        self.plain = own = _Affine(*rows.prior, series.mean, self.b[1])
        self.cancelled = 0.0  # the size of what is subtracted, whose rounding error remains
        if form.less_expansion:
            level, slope = model.slope_series(rows.mu, 0 * rows.s, 1).mean, rows.s * model.curvature(rows.mu)
            own = _Affine(0 * own.a, 0 * own.B, own.level - level, own.slope - slope)
            self.cancelled = float(rows.lengths @ (np.abs(level) + slope))
        if form.less_score:
            own = own._replace(B=own.B - (inverse := self.setup.family.inverse(self.setup.packed).T))
            self.cancelled = math.sqrt(squared(inverse))
        self.own, self.mean = own, self.plain.total(rows)

    def tail_bound(self, degree: int) -> float:
        square, weighted, derivative = np.maximum(self.series.tail(degree), 0) + self.series.tail_error(
            degree
        )
        size = square + derivative if self.form.from_hessian else self.setup.width * square + weighted
        return residual_bound(self.rows.model, np.sqrt(size))

    def bracket(self, degree: int) -> SeriesBracket:
        setup, sides = self.setup, [Parts(0.0), Parts(0.0)]
        if setup.share:
            sides = [Parts(0.0, *side) for side in self._one_row()]
        if setup.share < 1:
            sides = [side._replace(full_batch=x) for side, x in zip(sides, self._full(degree), strict=True)]
        error = self._error(degree)
        variance = Range(*(side.variance(setup) for side in sides)).widened(error)
        scale = setup.family.pack(OPS, self.mean[1]) - setup.entropy_gradient
        mean = Range.at(squared(self.mean[0]) + squared(scale)).widened(error)
        esn, lengths = Range(variance.low + mean.low, variance.high + mean.high), self.rows.lengths
        cut = (
            setup.share < 1
            and (self.series.tail(degree)[0] - self.series.tail_error(degree)[0]) @ lengths > 0
        )
        return SeriesBracket(variance, esn, degree if cut else 0)

    def _head(self, affine: _Affine) -> float:
        """The affine part's variance, and twice its covariance with the rest, which is of degrees 2 and 3."""
        rows, (a, B) = self.rows, affine.total(self.rows)
        variance = self.form.affine_variance(self.setup, a, B)
        if self.form.from_hessian:
            return variance
        return variance + float(self._covariances(rows.tilted @ a, row_dots(rows.tilted @ B, rows.c)).sum())

    def _covariances(self, with_a: np.ndarray, with_B: np.ndarray) -> np.ndarray:
        return 2 * math.sqrt(2) * self.b[2] * with_a + 2 * math.sqrt(6) * self.b[3] * with_B

    def _full(self, degree: int) -> Range:
        rows, b = self.rows, self.b[: degree + 3]
        sums = rows.sums(b)
        rest = sums.location + sums.derivative
        if not self.form.from_hessian:
            rest += sums.free + 2 * sums.tilted + sums.derivative
        floor, d = self._head(self.own) + float(rest), self.setup.width
        # The terms have both signs, so their rounding is on the scale of their absolute values.
        terms = (d + 4 * degree + 7) * float(rows.lengths @ np.linalg.norm(b[2:], axis=0)) ** 2
        rounding = np.finfo(float).eps * (d * degree + rows.model.n) * terms
        return Range(floor - rounding, floor + rounding + self.tail_bound(degree))

    def _one_row(self) -> Iterator[tuple[float, float]]:
        """`Parts.one_row` and `Parts.data`, from below and then from above. They need no truncation."""
        rows, form, sampler = self.rows, self.form, self.setup.sampler
        assert sampler is not None
        weights, X, c, P = sampler.inverse_probabilities, rows.X, rows.c, rows.P
        # The score is not shared out between the rows, so it shifts one row's variance as it does the whole.
        affine, shift = self.own, 0.0
        if form.less_score:
            affine, shift = self.plain, self._head(self.own) - self._head(self.plain)
        A, B, W = self._by_row(affine)
        esn, mean_square, spread = affine_rows(A, B, X, W, self.setup.base, P)
        tilt, lengths = row_dots(rows.tilted, X), rows.lengths**2
        if form.from_hessian:
            known, factors = spread, np.array([lengths, 0 * tilt, tilt])
        else:
            with_B = row_dots(rows.tilted @ B, c) + tilt * row_dots(W, c)
            known = esn - mean_square + self._covariances(row_dots(rows.tilted, A), with_B)
            factors = np.array([lengths + (X * X) @ P.sum(1) - tilt, tilt, 0 * tilt])
        noise = float(weights @ (known + (factors * self.series.tail(1)).sum(0))) + shift
        noise_error = float(weights @ ((factors * self.series.tail_error(1)).sum(0) + ERROR * esn))

        if affine is not self.plain:
            A, B, W = self._by_row(self.plain)
            mean_square = affine_rows(A, B, X, W, self.setup.base, P)[1]
        data_error = ERROR * float(weights @ mean_square)
        data = float(weights @ mean_square) - squared(self.mean[0]) - squared(P * self.mean[1])
        return ((noise + side * noise_error, data + side * data_error) for side in (-1, 1))

    def _by_row(self, affine: _Affine) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row carries 1/N of the prior."""
        rows, n = self.rows, self.rows.model.n
        return affine.a / n + affine.level[:, None] * rows.X, affine.B / n, affine.slope[:, None] * rows.c

    def _error(self, degree: int) -> float:
        """How far the coefficients' errors can move a root mean square."""
        sizes, sampler = self.rows.lengths * self.series.size, self.setup.sampler
        reach = sizes.sum() + (math.sqrt(sizes**2 @ sampler.inverse_probabilities) if sampler else 0.0)
        reach += self.cancelled + math.sqrt(sum(map(squared, self.mean)))
        return ERROR * math.sqrt(self.setup.width + 4 * degree + 11) * float(reach)
