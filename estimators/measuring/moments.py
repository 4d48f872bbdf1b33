"""Streaming moments of gradients, and standard errors from independent groups of them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import row_dots


class Estimate(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: float
    se: float


@dataclass
class Scatter:
    """A count of vectors or matrices, their mean, and each row's sum of squared distances from it."""

    count: int
    mean: np.ndarray
    by_row: np.ndarray

    @property
    def squares(self) -> float:
        return max(float(self.by_row.sum()), 0.0)

    def absorb(self, other: "Scatter") -> None:
        """Chan's update, which never subtracts two large numbers."""
        shift = other.mean - self.mean
        share = other.count / (self.count + other.count)
        rows = shift.reshape(len(shift), -1)
        self.by_row = self.by_row + other.by_row + self.count * share * row_dots(rows, rows)
        self.count += other.count
        shift *= share
        shift += self.mean
        self.mean = shift


@dataclass
class Moments:
    """One part of the gradient, m or C, over groups of independent estimates.

    `offset` is a constant that belongs in every estimate. It is kept apart so that it costs no precision.
    The projection of the mean on `probe` is tracked too.
    """

    offset: np.ndarray | float = 0.0
    probe: np.ndarray | None = None
    total: Scatter | None = None
    groups: list[tuple[int, float, float, float]] = field(default_factory=list)
    row_variances: list[np.ndarray] = field(default_factory=list)  # of each group

    def add(self, group: Scatter) -> None:
        mean = group.mean + self.offset
        along = 0.0 if self.probe is None else float(np.vdot(mean, self.probe))
        self.groups.append((group.count, *_esn_and_variance(group, mean), along))
        self.row_variances.append(group.by_row / (group.count - 1))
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
        """Each row's variance, and below it its standard error."""
        assert self.total is not None
        counts = np.array([group[0] for group in self.groups])
        errors = _standard_errors(np.array(self.row_variances), counts)
        return np.array([np.maximum(self.total.by_row, 0) / (self.total.count - 1), errors])

    @property
    def projection(self) -> Estimate:
        counts, _, _, along = np.array(self.groups).T
        return Estimate(float(np.average(along, weights=counts)), _standard_error(along, counts))


def esn_and_variance(*parts: Moments) -> tuple[Estimate, Estimate]:
    """The mean squared norm and the unbiased variance of the parts together."""
    totals = np.sum([_esn_and_variance(part.total, part.mean) for part in parts if part.total], axis=0)
    counts = np.array([group[0] for group in parts[0].groups])
    esn, variance = sum(np.array(part.groups)[:, 1:3] for part in parts).T  # type: ignore[union-attr]
    return (
        Estimate(float(totals[0]), _standard_error(esn, counts)),
        Estimate(float(totals[1]), _standard_error(variance, counts)),
    )


def _esn_and_variance(spread: Scatter, mean: np.ndarray) -> tuple[float, float]:
    return spread.squares / spread.count + float(np.vdot(mean, mean)), spread.squares / (spread.count - 1)


def _standard_error(values: np.ndarray, counts: np.ndarray) -> float:
    return float(_standard_errors(values, counts))


def _standard_errors(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of the pooled mean of group statistics, each of whose variance goes as 1 / its count."""
    deviations = values - np.average(values, axis=0, weights=counts)
    size = np.maximum(np.abs(deviations).max(0), 1e-300)  # so that squaring cannot overflow
    return size * np.sqrt(counts @ (deviations / size) ** 2 / (len(values) - 1) / counts.sum())
