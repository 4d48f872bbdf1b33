"""Streaming moments of gradients, and standard errors from independent groups of them."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A Monte Carlo estimate and its standard error."""

    value: float
    se: float


@dataclass
class Scatter:
    """A count of vectors, their mean, and the sum of their squared distances from it."""

    count: int
    mean: np.ndarray
    squares: float

    def absorb(self, other: "Scatter") -> None:
        """Chan's update, which never subtracts two large numbers."""
        shift = other.mean - self.mean
        share = other.count / (self.count + other.count)
        self.squares += other.squares + self.count * share * float(np.vdot(shift, shift))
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

    def add(self, group: Scatter) -> None:
        mean = group.mean + self.offset
        along = 0.0 if self.probe is None else float(np.vdot(mean, self.probe))
        self.groups.append((group.count, *_esn_and_variance(group, mean), along))
        if self.total is None:
            self.total = group
        else:
            self.total.absorb(group)

    @property
    def mean(self) -> np.ndarray:
        assert self.total is not None
        return self.total.mean + self.offset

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
    """Of the pooled mean of group statistics, each of whose variance goes as 1 / its count."""
    deviations = values - np.average(values, weights=counts)
    size = float(np.abs(deviations).max()) or 1.0  # so that squaring cannot overflow
    return size * math.sqrt(float(counts @ (deviations / size) ** 2) / (len(values) - 1) / counts.sum())
