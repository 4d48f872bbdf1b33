"""Drawing minibatches of rows, with the weights that keep a sum over them unbiased."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .arrays import Random, Shape


class Batch(NamedTuple):
    """Row numbers (..., B), and weights (..., B) under which their sum estimates the sum over all rows."""

    rows: Any
    weights: Any


@dataclass(frozen=True, eq=False)
class Sampler:
    """Batches of `size` from `n` rows: uniform, or with replacement from `probabilities`."""

    n: int
    size: int
    probabilities: np.ndarray | None = None
    replace: bool = True

    @property
    def share(self) -> float:
        """The fraction of one row's subsampling variance that is left in a batch."""
        if self.replace:
            return 1 / self.size
        return (self.n - self.size) / (self.size * max(self.n - 1, 1))

    @property
    def inverse_probabilities(self) -> np.ndarray:
        return np.full(self.n, float(self.n)) if self.probabilities is None else 1 / self.probabilities

    @cached_property
    def tables(self) -> dict[str, np.ndarray]:
        """The arrays that `draw` reads, for a backend to move to its device."""
        tables = {"weight": self.inverse_probabilities / self.size}
        if self.probabilities is not None:
            tables["keep"], tables["alias"] = alias_table(self.probabilities)
        return tables

    def draw(self, xp: Any, random: Random, tables: dict[str, Any], count: Shape) -> Batch:
        """Independent batches, in an array of shape `count`. Each row costs O(1)."""
        shape = (*count, self.size)
        distinct = not self.replace and self.size > 1
        rows = random.distinct(self.n, shape) if distinct else random.integers(self.n, shape)
        if self.probabilities is not None:
            rows = xp.where(random.uniform(shape) < tables["keep"][rows], rows, tables["alias"][rows])
        return Batch(rows, tables["weight"][rows])

    def include(self, batches: np.ndarray, slots: np.ndarray, rows: np.ndarray) -> None:
        """Put each row in one slot of its batch, in place. Without replacement, no batch gets it twice."""
        absent = np.arange(len(rows)) if self.replace else np.flatnonzero((batches != rows[:, None]).all(1))
        batches[absent, slots[absent]] = rows[absent]

    @property
    def batches_in_epoch(self) -> int:
        return max(self.n // self.size, 1)

    def shuffle(self, random: Random) -> Any:
        """An epoch's batches, one to a row. Rows that would make a short last batch are left out."""
        return random.permutation(self.n)[: self.batches_in_epoch * self.size].reshape(-1, self.size)


def alias_table(probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walker's table: pick a slot uniformly, then keep it with probability `keep` or take its `alias`.

    Light slots are topped up from the heavy ones in order. A heavy slot that gives more than its
    surplus is topped up by the next, so two cumulative sums replace the usual loop.
    """
    n = len(probabilities)
    keep, alias = probabilities * n, np.arange(n)
    light, heavy = np.flatnonzero(keep < 1), np.flatnonzero(keep >= 1)
    if not len(light) or not len(heavy):
        return np.ones(n), alias
    owed = np.concatenate([[0.0], np.cumsum(1 - keep[light])])
    spare = np.cumsum(keep[heavy] - 1)
    alias[light] = heavy[np.minimum(np.searchsorted(spare, owed[:-1], side="right"), len(heavy) - 1)]
    overdraft = owed[np.minimum(np.searchsorted(owed, spare), len(light))] - spare
    keep[heavy] = np.clip(1 - overdraft, 0, 1)
    alias[heavy[:-1]] = heavy[1:]
    return keep, alias
