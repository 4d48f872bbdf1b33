"""Streaming moments of gradients, and standard errors from independent groups of them."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..arrays import IN_CACHE, row_dots

LONG = 4096  # the length beyond which passes over an array cost more than the calls that make them


class Estimate(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: float
    se: float


@dataclass
class Scatter:
    """A count of vectors or matrices, their mean, and each row's sum of squared distances from it.

    If they have weights, the mean and the sums are weighted, and `weight` is the total.
    """

    count: int
    mean: np.ndarray
    by_row: np.ndarray
    weight: float = math.nan

    def __post_init__(self) -> None:
        if math.isnan(self.weight):
            self.weight = self.count

    @property
    def squares(self) -> float:
        return max(float(self.by_row.sum()), 0.0)

    @property
    def freedom(self) -> float:
        """The squares over this are the variance. Without weights it is the count less one."""
        return self.weight - self.weight / self.count

    def absorb(self, other: "Scatter") -> None:
        """Add the other's gradients by Chan's update, which never subtracts two large numbers."""
        # A rare draw may be vast and weigh next to nothing, so the update starts from the heavier side.
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        shift = light.mean - heavy.mean
        share = light.weight / (self.weight + other.weight)
        by_row = _squares_by_row(shift)
        by_row *= heavy.weight * share
        by_row += self.by_row + other.by_row
        shift *= share
        shift += heavy.mean
        self.mean, self.by_row = shift, by_row
        self.count, self.weight = self.count + other.count, self.weight + other.weight


def dot(a: np.ndarray, b: np.ndarray) -> float:
    """For long vectors BLAS would wake its threads, which then spin on the cores that a model needs."""
    return float(np.vdot(a, b) if a.size <= LONG else np.einsum("i,i", a.ravel(), b.ravel()))


def _squares_by_row(x: np.ndarray) -> np.ndarray:
    return x * x if x.ndim == 1 else row_dots(x, x)


class RunningScatter:
    """The `Scatter` of arrays that come one at a time, and are too long for the cache.

    It sums their distances from the first, so that it subtracts nothing much larger than their spread.
    """

    count = 0

    def _begin(self, first: np.ndarray) -> None:
        self.first, self.sums, self.squares = first.copy(), np.zeros(first.shape), np.zeros(len(first))
        step = max(IN_CACHE * len(first) // first.size, 1)
        self.chunks = [slice(start, start + step) for start in range(0, len(first), step)]

    def add(self, x: np.ndarray) -> None:
        self.count += 1
        if self.count == 1:
            self._begin(x)
            return
        for rows in self.chunks:
            distance = x[rows] - self.first[rows]
            self.sums[rows] += distance
            self.squares[rows] += _squares_by_row(distance)

    def finish(self) -> Scatter:
        for rows in self.chunks:
            shift = self.sums[rows] / self.count
            self.squares[rows] -= self.count * _squares_by_row(shift)
            np.add(self.first[rows], shift, out=self.sums[rows])
        return Scatter(self.count, self.sums, self.squares)


class GroupStatistics(NamedTuple):
    draws: int
    esn: float
    variance: float
    projection: float  # of the group's mean on the probe


class PooledErrors:
    """The standard errors of the pooled mean of a vector from each group, without keeping them all."""

    def __init__(self) -> None:
        self.waiting: list[tuple[int, np.ndarray]] = []
        self.groups = self.count = 0
        self.mean: Any = 0.0
        self.root: Any = 0.0  # of the weighted sum of squared deviations, which itself might overflow

    def add(self, count: int, values: np.ndarray) -> None:
        self.waiting.append((count, values))
        if len(values) > LONG or len(self.waiting) >= 256:
            self._pool()

    def _pool(self) -> None:
        (count, mean), *others = self.waiting
        if others:
            counts, values = map(np.array, zip(*self.waiting, strict=True))
            count, mean = counts.sum(), np.average(values, axis=0, weights=counts)
            self.root = _hypot(self.root, _root_of_squares(values - mean, counts))
        shift, share = mean - self.mean, count / (self.count + count)
        self.root = _hypot(self.root, shift * (self.count * share) ** 0.5)
        self.mean += share * shift
        self.groups, self.count, self.waiting = self.groups + len(self.waiting), self.count + count, []

    def errors(self) -> np.ndarray:
        if self.waiting:
            self._pool()
        return self.root / ((self.groups - 1) * self.count) ** 0.5


def _hypot(a: Any, b: np.ndarray) -> np.ndarray:
    """NumPy's is several times slower than the squares, so it is kept for when they fail."""
    try:
        with np.errstate(over="raise", under="raise"):
            squares = b * b
            squares += a * a
    except FloatingPointError:
        return np.hypot(a, b)
    return np.sqrt(squares, out=squares)


@dataclass
class Moments:
    """One part of the gradient, m or C, over groups of independent estimates.

    `offset` is a constant that belongs in every estimate. It is kept apart so that it costs no precision.
    The projection of the mean on `probe` is tracked too.
    """

    offset: np.ndarray | float = 0.0
    probe: np.ndarray | None = None
    total: Scatter | None = None
    groups: list[GroupStatistics] = field(default_factory=list)
    row_variances: PooledErrors = field(default_factory=PooledErrors)

    def add(self, group: Scatter) -> None:
        mean = group.mean + self.offset if np.ndim(self.offset) or self.offset else group.mean
        along = 0.0 if self.probe is None else dot(mean, self.probe)
        self.groups.append(GroupStatistics(group.count, *_esn_and_variance(group, mean), along))
        self.row_variances.add(group.count, group.by_row / group.freedom)
        if self.total is None:
            self.total = group
        else:
            self.total.absorb(group)

    @property
    def mean(self) -> np.ndarray:
        assert self.total is not None
        return self.total.mean + self.offset

    @property
    def variance_by_row(self) -> np.ndarray:
        """The first row of this array has each row's variance, and the second has its standard error."""
        assert self.total is not None
        errors = self.row_variances.errors()
        return np.array([np.maximum(self.total.by_row, 0) / self.total.freedom, errors])

    @property
    def projection(self) -> Estimate:
        counts, _, _, along = np.array(self.groups).T
        return Estimate(float(np.average(along, weights=counts)), _standard_error(along, counts))


def esn_and_variance(*parts: Moments) -> tuple[Estimate, Estimate]:
    """Return the mean squared norm and the unbiased variance of the parts together."""
    totals = np.sum([_esn_and_variance(part.total, part.mean) for part in parts if part.total], axis=0)
    counts = np.array([group.draws for group in parts[0].groups])
    _, esn, variance, _ = np.array([part.groups for part in parts]).sum(0).T
    return (
        Estimate(float(totals[0]), _standard_error(esn, counts)),
        Estimate(float(totals[1]), _standard_error(variance, counts)),
    )


def typical_variance(*parts: Moments) -> Estimate:
    """Return the geometric mean of the groups' variances, whose error holds however heavy the tails are."""
    variances = np.sum([[group.variance for group in part.groups] for part in parts], axis=0)
    logs = np.log(np.maximum(variances, 1e-300))
    typical = float(np.exp(logs.mean()))
    return Estimate(typical, typical * _standard_error(logs, np.ones(len(logs))))


def _esn_and_variance(spread: Scatter, mean: np.ndarray) -> tuple[float, float]:
    return spread.squares / spread.weight + dot(mean, mean), spread.squares / spread.freedom


def _standard_error(values: np.ndarray, counts: np.ndarray) -> float:
    """Return the error of the pooled mean of group statistics, whose variances go as 1 / their counts."""
    root = _root_of_squares(values - np.average(values, weights=counts), counts)
    return float(root / np.sqrt((len(values) - 1) * counts.sum()))


def _root_of_squares(deviations: np.ndarray, counts: np.ndarray) -> np.ndarray:
    size = np.maximum(np.abs(deviations).max(0), 1e-300)  # so that squaring cannot overflow
    return size * np.sqrt(counts @ (deviations / size) ** 2)
