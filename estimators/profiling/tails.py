"""How heavy the tail of the squared norms is, which decides whether their standard error can be trusted."""

import math

import numpy as np

HEAVY = 0.5  # above this shape the squared norms have no variance, so a standard error is too small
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


def is_heavy(largest: np.ndarray, draws: int) -> bool:
    """A few rows that are each drawn often can look like a Pareto tail, but no one draw of theirs matters."""
    tail = np.sort(largest)[-tail_size(draws) - 1 :]
    excess = (tail - tail[0]) / (tail[-1] - tail[0] or 1.0)
    return bool(excess @ excess < MANY and pareto_shape(tail, draws) > HEAVY)


def pareto_shape(largest: np.ndarray, draws: int) -> float:
    """The shape of a generalised Pareto fit to the tail of `draws` values, by Zhang and Stephens (2009).

    It is 0 for an exponential tail, and 1/a where only the moments below the a-th are finite.
    """
    tail = np.sort(largest)[-tail_size(draws) - 1 :]
    excess = tail[1:] - tail[0]
    excess = excess[excess > 1e-5 * tail[0]]  # ties, to within rounding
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
