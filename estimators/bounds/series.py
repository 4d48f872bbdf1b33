"""The series bracket gives a regression's variance under a Gaussian base, to any accuracy, with no draws.

Each row's slope is cut off at a degree of its Hermite series. Mehler's formula gives all of the variance
but the tail's own share, which is not negative and has a ceiling. docs/brackets.md has the proof.
"""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..arrays import squared
from ..models.regression import Regression
from ..models.slope_series import ERROR, SlopeSeries
from .forms import Form, Parts
from .kinds import Range
from .pair_sums import PairSums
from .residual import residual_bound
from .series_rows import Affine, Rows, remembered_sums

AIM = 1.01  # ceiling ÷ floor
DEGREES = (16, 24, 32, 48, 64, 96, 128, 192, 256)
LARGEST_SLOPE = 1e100
MOST_ROWS = 20_000
MOST_PRODUCTS = 2 * 10**10  # rows² × dimensions
MOST_SPARSE_PRODUCTS = 10**9  # pairs of values in one column
MOST_POWERS = 10**10  # rows² × degree


class SeriesBracket(NamedTuple):
    variance: Range
    esn: Range
    degree: int  # at which the series was cut off, or 0 if that is not what parts the two ends


def series_refusal(model: Regression) -> str | None:
    """Say why the series is left out at this size, or return None if it is not."""
    if model.sparse and model.n <= MOST_ROWS:
        if (pairs := int(squared(np.bincount(model.X.indices).astype(float)))) <= MOST_SPARSE_PRODUCTS:
            return None
        return (
            "The series bracket is left out, because it multiplies every two values of a column that are not "
            f"zero. It is computed for up to {MOST_SPARSE_PRODUCTS:,} such pairs, and there are {pairs:,}."
        )
    most = MOST_ROWS if model.sparse else min(MOST_ROWS, math.isqrt(MOST_PRODUCTS // model.d))
    if model.n <= most:
        return None
    return (
        "The series bracket is left out, because its cost grows as the square of the number of rows. "
        f"In {model.d:,} dimensions it is computed for up to {most:,} rows, and there are {model.n:,}."
    )


def series_bracket(rows: Rows, form: Form) -> SeriesBracket | None:
    """Return the bracket at the first degree seen to reach `AIM`, or at the highest that the work allows.

    It is None if the slopes are too large for float64.
    """
    setup, model = rows.setup, rows.model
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


class _Expansion:
    def __init__(self, rows: Rows, form: Form, series: SlopeSeries) -> None:
        self.rows, self.form, self.series, self.setup = rows, form, series, rows.setup
        model, self.b = rows.model, series.coefficients
        self.plain = own = Affine(*rows.prior, series.mean, self.b[1])
        self.cancelled = 0.0  # the size of what is subtracted, whose rounding error remains
        if form.less_expansion:
            level, slope = model.slope_series(rows.mu, 0 * rows.s, 1).mean, rows.s * model.curvature(rows.mu)
            own = Affine(0 * own.a, 0 * own.B, own.level - level, own.slope - slope)
            self.cancelled = float(rows.lengths @ (np.abs(level) + slope))
        if form.less_score:
            own = own._replace(B=own.B - (inverse := rows.score()))
            self.cancelled = math.sqrt(squared(inverse))
        self.own, self.mean = own, rows.mean(self.plain)
        self.couplings = 2 * math.sqrt(2) * self.b[2], 2 * math.sqrt(6) * self.b[3]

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
        mean = Range.at(squared(self.mean.a) + squared(self.mean.free - setup.entropy_gradient)).widened(
            error
        )
        esn, lengths = Range(variance.low + mean.low, variance.high + mean.high), self.rows.lengths
        cut = (
            setup.share < 1
            and (self.series.tail(degree)[0] - self.series.tail_error(degree)[0]) @ lengths > 0
        )
        return SeriesBracket(variance, esn, degree if cut else 0)

    def _head(self, affine: Affine) -> float:
        """Add the affine part's variance to twice its covariance with the terms of degrees 2 and 3."""
        return self.rows.head(affine, self.form, *self.couplings)

    @cached_property
    def own_head(self) -> float:
        return self._head(self.own)

    def _full(self, degree: int) -> Range:
        rows, b = self.rows, self.b[: degree + 3]
        sums = remembered_sums(rows, b) if b[2:].any() else PairSums(0.0, 0.0, 0.0, 0.0)
        rest = sums.location + sums.derivative
        if not self.form.from_hessian:
            rest += sums.free + 2 * sums.tilted + sums.derivative
        floor, d = self.own_head + float(rest), self.setup.width
        # The terms have both signs, so their rounding is on the scale of their absolute values.
        terms = (d + 4 * degree + 7) * float(rows.lengths @ np.linalg.norm(b[2:], axis=0)) ** 2
        rounding = np.finfo(float).eps * (d * degree + rows.model.n) * terms
        return Range(floor - rounding, floor + rounding + self.tail_bound(degree))

    def _one_row(self) -> Iterator[tuple[float, float]]:
        """Yield `Parts.one_row` and `Parts.data`, from below and then from above. Neither is truncated."""
        rows, form, sampler = self.rows, self.form, self.setup.sampler
        assert sampler is not None
        weights, tilt, lengths = sampler.inverse_probabilities, rows.tilt, rows.lengths**2
        # The score is not shared out between the rows, so it shifts one row's variance as it does the whole.
        affine, shift = self.own, 0.0
        if form.less_score:
            affine, shift = self.plain, self.own_head - self._head(self.plain)
        each = rows.by_row(affine)
        if form.from_hessian:
            known, factors = each.spread, np.array([lengths, 0 * tilt, tilt])
        else:
            second, third = self.couplings
            known = each.esn - each.mean_square + second * each.with_a + third * each.with_B
            factors = np.array([lengths + rows.free_squares - tilt, tilt, 0 * tilt])
        noise = float(weights @ (known + (factors * self.series.tail(1)).sum(0))) + shift
        noise_error = float(weights @ ((factors * self.series.tail_error(1)).sum(0) + ERROR * each.esn))

        mean_square = float(weights @ (each if affine is self.plain else rows.by_row(self.plain)).mean_square)
        data = mean_square - squared(self.mean.a) - squared(self.mean.free)
        return ((noise + side * noise_error, data + side * ERROR * mean_square) for side in (-1, 1))

    def _error(self, degree: int) -> float:
        """Return how far the coefficients' errors can move a root mean square."""
        sizes, sampler = self.rows.lengths * self.series.size, self.setup.sampler
        reach = sizes.sum() + (math.sqrt(sizes**2 @ sampler.inverse_probabilities) if sampler else 0.0)
        reach += self.cancelled + self.mean.size
        return ERROR * math.sqrt(self.setup.width + 4 * degree + 11) * float(reach)
