"""How heavy the tail of the squared norms is, which decides whether their standard error can be trusted."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike

HEAVY = 0.5  # above this shape the squared norms have no variance, so a standard error is too small
DOUBTFUL = 0.35  # a shape's own error is about 0.1
MATTERS, STILL_MATTERS = 1.2, 1.75  # the sway of one draw, without weights and with them
MANY = 50  # a spread that is shared between this many draws is well measured, whatever its shape


def tail_size(draws: int) -> int:
    return int(min(3 * math.sqrt(draws), draws / 5))


class LargestValues:
    """The largest values of a stream: enough to fit the tail of up to `draws` of them."""

    def __init__(self, draws: int) -> None:
        self.kept, self.pieces, self.held = tail_size(draws) + 1, [np.zeros(0)], 0

    def add(self, values: np.ndarray) -> None:
        self.pieces.append(values)
        self.held += len(values)
        if self.held > 2 * self.kept + 4096:
            self.pieces, self.held = [self.values], self.kept

    @property
    def values(self) -> np.ndarray:
        """In no order."""
        values = np.concatenate(self.pieces)
        return np.partition(values, -self.kept)[-self.kept :] if len(values) > self.kept else values


class Tail:
    """This is the tail of so many squared norms, from the `largest` of them and their `mean`."""

    def __init__(self, largest: np.ndarray, draws: int, mean: float, dtype: DTypeLike = float) -> None:
        self.values, self.draws, self.mean = np.sort(largest)[-tail_size(draws) - 1 :], draws, mean
        self.ties = 1e-10 if np.dtype(dtype) == np.float64 else 1e-5

    @cached_property
    def shape(self) -> float:
        return pareto_shape(self.values, self.draws, self.ties)

    def sway(self, draws: int) -> float:
        """Return how far the largest value moves a mean of so many, in the usual errors of such a mean."""
        return float(self.values[-1] - self.values[0]) / (math.sqrt(draws) * self.mean or 1.0)

    @property
    def is_heavy(self) -> bool:
        """A few rows that are drawn often can look like a Pareto tail, but no one draw of theirs matters.

        The shape reads low in just those runs that have missed the tail. So the more that one draw matters,
        the lower is the shape that counts.
        """
        excess = (self.values - self.values[0]) / (self.values[-1] - self.values[0] or 1.0)
        limit = np.interp(self.sway(self.draws), (MATTERS / 2, MATTERS), (HEAVY, DOUBTFUL))
        return bool(excess @ excess < MANY and self.shape > limit)

    def will_be_heavy(self, draws: int, subsampled: bool) -> bool:
        """Say whether it is already plain that a run of so many draws will have a heavy tail.

        On the full batch a light tail can look heavy in a short run, so there the evidence must be stronger.
        """
        if subsampled:
            return self.sway(draws) > MATTERS / 3 and self.shape > HEAVY + 0.05
        return self.sway(draws) > MATTERS and self.shape > HEAVY + 3 / math.sqrt(len(self.values))

    @property
    def is_still_heavy(self) -> bool:
        """Weighted values are bunched together, so a few that stand out give a high shape but do no harm."""
        return self.sway(self.draws) > STILL_MATTERS and self.shape > HEAVY


def pareto_shape(largest: np.ndarray, draws: int, ties: float = 1e-5) -> float:
    """The shape of a generalised Pareto fit to the tail of `draws` values, by Zhang and Stephens (2009).

    It is 0 for an exponential tail, and 1/a where only the moments below the a-th are finite.
    """
    tail = np.sort(largest)[-tail_size(draws) - 1 :]
    excess = tail[1:] - tail[0]
    excess = excess[excess > ties * tail[0]]  # the rest differ only by rounding
    if len(excess) < 5:
        return 0.0
    excess, count = excess / excess[-1], len(excess)
    grid = 30 + int(math.sqrt(count))
    rates = 1 + (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * excess[int(count / 4 + 0.5) - 1])
    shapes = np.array([np.log1p(-rate * excess).mean() for rate in rates])
    with np.errstate(divide="ignore", invalid="ignore"):
        likelihood = np.nan_to_num(count * (np.log(-rates / shapes) - shapes - 1), nan=-np.inf)
    rate = np.average(rates, weights=np.exp(likelihood - likelihood.max()))
    return float(np.log1p(-rate * excess).mean())
