"""A proposal is a law of inputs that favours large gradients, with the weights that undo the favour.

Every other draw is an ordinary one, from the law p, and the rest are from the proposal r. Its weight is
1 / (½ + ½ r/p). That never exceeds 2, so a poor proposal wastes half of the draws and does no other harm.

The noise is drawn as a standard normal v, and the base's u has the same quantiles. So one proposal serves
every base. It moves one particle of an estimate, and replaces one row of its batch, each chosen at random.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...arrays import IN_CACHE, row_dots
from ...backends.numpy import OPS, NumpyRandom
from ...batches import Batch
from ...setup import Setup
from ...sources.source import Group, Inputs
from ...variational.bases import GAUSSIAN
from ...variational.noise import NOISES, replace_particle

LARGEST_WEIGHT = 2.0
ANY_ROW = -1
# The first components of every proposal. The shifts follow them.
UNMOVED, WIDENED, STRETCHED, FIRST_SHIFT = range(4)


@dataclass(frozen=True, eq=False)
class Proposal:
    """A proposal is a mixture, whose components have the chances in `shares`.

    The first three leave v as it is, widen all its coordinates a little, and stretch one of them a lot. Each
    of the others adds one of the `shifts`. A shift may be tied to the row that it makes large. Otherwise a
    component's row is drawn from `row_chances`.
    """

    setup: Setup
    shares: np.ndarray  # (FIRST_SHIFT + J,)
    shifts: np.ndarray  # (J, width)
    tied_rows: np.ndarray  # (J,), with ANY_ROW for a shift that is tied to none
    row_chances: np.ndarray | None = None  # (n,), or None on the full batch
    growth: float = 4.0  # the power of u at which the squared norm grows, if the base's tails are a power too

    @classmethod
    def of(
        cls,
        setup: Setup,
        shifts: np.ndarray,
        tied_rows: np.ndarray,
        sizes: np.ndarray,
        row_chances: np.ndarray | None,
        growth: float = 4.0,
    ) -> "Proposal":
        """The shifts have chances in proportion to their `sizes`. The others' chances are fixed."""
        fixed = [0.4 * (row_chances is not None), 0.3, 0.7 * setup.base.power_tails]
        shares = np.concatenate([fixed, 0.85 * sizes / (sizes.sum() or 1.0)])
        return cls(setup, shares / shares.sum(), shifts, tied_rows, row_chances, growth)

    @property
    def widening(self) -> float:
        """This factor moves ‖v‖² by a few of its own standard deviations, in any dimension."""
        return math.sqrt(1 + 4 / math.sqrt(self.setup.width))

    @property
    def stretching(self) -> float:
        """Under Student's t, the power k of u has its mean from a normal v of variance ν / (ν − k)."""
        return max(min(1 - self.growth / self.setup.base.finite_moments, 1 / 6), 1 / 100) ** -0.5

    def misses_the_far_tail(self, dtype: np.dtype) -> bool:
        """Say whether the variance is infinite, or has a noticeable part beyond the base's cut-off."""
        spare_moments = self.setup.base.finite_moments - self.growth
        return bool(spare_moments * math.log(self._largest_noise(dtype)) < -math.log(0.003))

    def _largest_noise(self, dtype: np.dtype) -> float:
        """A base whose tails are a power is cut off here, so that no squared norm overflows."""
        return float(np.finfo(dtype).max) ** (1 / (self.growth + 1))

    def inputs(self, group: Group, dtype: np.dtype) -> Callable[[int], Inputs]:
        """Return a function that gives the group's next so many inputs, with their weights."""
        draw = self.normal_inputs(group)
        return lambda count: self.in_base(draw(count), dtype)

    def in_base(self, inputs: Inputs, dtype: np.dtype) -> Inputs:
        """Return these inputs with the base's u in place of v."""
        base, limit = self.setup.base, self._largest_noise(dtype)
        u = base.from_normal(inputs.values)
        return inputs._replace(values=np.clip(u, -limit, limit) if base.power_tails else u)

    def normal_inputs(self, group: Group) -> Callable[[int], Inputs]:
        """As `inputs`, but with v as the noise. The draws do not depend on how they are split in blocks."""
        setup, sampler = self.setup, self.setup.sampler
        for_noise, for_rows, for_choices = (NumpyRandom((group.seed, group.number, i)) for i in range(3))
        place = int(for_choices.integers(2, ()))  # so that an odd number of draws favours neither half

        def next_inputs(count: int) -> Inputs:
            nonlocal place
            shape = (count, setup.particles, setup.width + setup.estimator.spare_noise)
            v = NOISES[setup.noise](OPS, for_noise, GAUSSIAN, shape)
            rows = sampler.draw(OPS, for_rows, sampler.tables, (count,)).rows if sampler else None
            favoured = slice(place % 2, None, 2)
            self._favour(v[favoured], rows if rows is None else rows[favoured], for_choices)
            place += count
            batch = Batch(rows, sampler.tables["weight"][rows]) if sampler else None
            return Inputs(v, batch, self.weights(v, rows))

        return next_inputs

    def _favour(self, v: np.ndarray, rows: np.ndarray | None, random: NumpyRandom) -> None:
        """Turn these ordinary draws into draws from the proposal, in place."""
        setup, each = self.setup, np.arange(len(v))
        for_component, for_particle, for_coordinate, for_slot, for_row = random.uniform((len(v), 5)).T
        component = _choose(self._cumulative_shares, for_component)
        particle = (for_particle * setup.particles).astype(int)
        moved = v[each, particle]
        own = moved[:, : setup.width]
        own += self._all_shifts[component]
        own[component == WIDENED] *= self.widening
        stretched = np.flatnonzero(component == STRETCHED)
        own[stretched, (for_coordinate[stretched] * setup.width).astype(int)] *= self.stretching
        replace_particle(setup.noise, v, particle, moved)
        if rows is not None and setup.sampler:
            tied = self._all_rows[component]
            row = np.where(tied == ANY_ROW, _choose(self._cumulative_chances, for_row), tied)
            setup.sampler.include(rows, (for_slot * setup.batch_size).astype(int), row)

    def weights(self, v: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """Return p / (½p + ½r) for each draw."""
        step = max(IN_CACHE // (self.setup.particles * 32), 1)
        parts = (slice(start, start + step) for start in range(0, len(v), step))
        ratios = [self._ratio(v[part], rows if rows is None else rows[part]) for part in parts]
        return LARGEST_WEIGHT / (1 + np.concatenate(ratios))

    def _ratio(self, v: np.ndarray, rows: np.ndarray | None) -> np.ndarray:
        """Return r/p, which is a mean over each draw's particles, and over the rows of its batch."""
        count, particles, width = len(v), self.setup.particles, self.setup.width
        v = v[..., :width].reshape(-1, width)
        ratios = v @ self._all_shifts.T
        ratios -= self._half_lengths
        ratios[:, WIDENED] = _log_scaled(row_dots(v, v), self.widening, width)
        ratios = _exp(ratios)
        if self.shares[STRETCHED]:
            ratios[:, STRETCHED] = _exp(_log_scaled(v * v, self.stretching, 1)).mean(1)
        if particles > 1:
            ratios = ratios.reshape(count, particles, -1).mean(1)
        if rows is None:
            return ratios @ self.shares
        columns, mixing = self._by_row
        mixed = ratios @ mixing
        in_slots = mixed[:, :1] * self._row_ratios[rows] + np.take_along_axis(mixed, columns[rows], 1)
        return in_slots.mean(1)

    @cached_property
    def _by_row(self) -> tuple[np.ndarray, np.ndarray]:
        """The matrix mixes the components' ratios, and the vector gives each row's own column of it.

        Column 0 mixes those that are tied to no row, column 1 is zero, and the rest are for a row each.
        """
        tied = np.unique(self.tied_rows[self.tied_rows != ANY_ROW])
        columns = np.ones(self.setup.model.n, int)
        columns[tied] = 2 + np.arange(len(tied))
        is_its = self._all_rows[:, None] == [ANY_ROW, ANY_ROW - 1, *tied]
        return columns, self.shares[:, None] * is_its * np.concatenate([[1.0, 0.0], self._rarity[tied]])

    def outstanding_rows(self, batches: np.ndarray) -> np.ndarray:
        """Return the row in each batch that is far larger than the others put together, or else ANY_ROW."""
        limit = 2 * math.sqrt(batches.shape[1])
        ratios = np.maximum(self._row_ratios[batches], limit * (self._by_row[0][batches] > 1))
        largest = batches[np.arange(len(batches)), ratios.argmax(1)]
        return np.where(ratios.max(1) >= limit, largest, ANY_ROW)

    @cached_property
    def _all_shifts(self) -> np.ndarray:
        return np.vstack([np.zeros((FIRST_SHIFT, self.setup.width)), self.shifts])

    @cached_property
    def _all_rows(self) -> np.ndarray:
        return np.concatenate([np.full(FIRST_SHIFT, ANY_ROW), self.tied_rows]).astype(int)

    @cached_property
    def _half_lengths(self) -> np.ndarray:
        return row_dots(self._all_shifts, self._all_shifts) / 2

    @cached_property
    def _cumulative_shares(self) -> np.ndarray:
        return np.cumsum(self.shares)

    @cached_property
    def _cumulative_chances(self) -> np.ndarray:
        assert self.row_chances is not None
        return np.cumsum(self.row_chances)

    @cached_property
    def _rarity(self) -> np.ndarray:
        assert self.setup.sampler is not None
        return self.setup.sampler.inverse_probabilities

    @cached_property
    def _row_ratios(self) -> np.ndarray:
        assert self.row_chances is not None
        return self.row_chances * self._rarity


def _choose(cumulative: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    return np.searchsorted(cumulative, uniform * cumulative[-1], side="right").clip(max=len(cumulative) - 1)


def _log_scaled(squares: np.ndarray, factor: float, coordinates: int) -> np.ndarray:
    """Return log r/p for a standard normal that is multiplied by `factor` in so many coordinates."""
    return squares * (0.5 - 0.5 / factor**2) - coordinates * math.log(factor)


def _exp(x: np.ndarray) -> np.ndarray:
    return np.exp(np.minimum(x, 650, out=x), out=x)
