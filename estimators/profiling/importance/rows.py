"""One pass over all the rows finds those with large gradients, even if no batch would ever hold them."""

import math
from collections.abc import Callable
from functools import cache, cached_property

import numpy as np

from ...arrays import Array
from ...backends import find_backend
from ...backends.numpy import NumpyRandom
from ...setup import Setup
from ...sources.source import power_of_two_below

SEED = (2**31, 3)  # no user's seed, so the pass is independent of every profile
STEP = 1e-7  # of the finite difference that gives a row's slope in a random direction
OFTEN = 30  # ordinary draws measure a row well enough if they meet it so many times
FEWEST_POINTS, MOST_POINTS = 8, 128
WIDER = 2.0  # than q, for a second pass that sees the rows which are large only in q's tails
NUMBERS = 2**22  # that one call may hold


class RowPass:
    """It estimates each row's share of the variance from that row's energy at a few points."""

    def __init__(self, setup: Setup) -> None:
        self.setup, self.backend = setup, find_backend(setup.model.home)
        self._shares = cache(self._find_shares)

    def has_rare_rows(self, draws: int) -> bool:
        """Say whether rows that so many batches would seldom meet carry enough variance to matter.

        A row is rare if one meeting with it would move the estimate by several of its usual errors.
        """
        sampler, meetings = self.setup.sampler, draws * self.setup.batch_size
        if sampler is None or meetings >= OFTEN * (rarity := sampler.inverse_probabilities).max():
            return False
        shares = self._shares(self._points(draws), 1.0)
        is_rare = (shares * rarity > max(3 * math.sqrt(meetings), 100)) & (meetings < OFTEN * rarity)
        return bool((shares * is_rare).sum(1).max() > 1 / math.sqrt(draws))

    def has_rare_absences(self, draws: int) -> bool:
        """Say whether a large row is in nearly every batch, so that the rare event is to miss it."""
        sampler = self.setup.sampler
        if sampler is None or sampler.replace or not 0 < draws * (1 - sampler.size / sampler.n) < OFTEN:
            return False
        return bool(self._shares(self._points(draws), 1.0).max() > max(1 / math.sqrt(draws), 10 / sampler.n))

    def chances(self, draws: int) -> np.ndarray | None:
        """Return the chances with which a proposal should draw the rows, or None on the full batch."""
        if self.setup.sampler is None:
            return None
        usual, points = 1 / self.setup.sampler.inverse_probabilities, self._points(draws)
        chances = 0.1 * usual + (0.5 * self._shares(points, 1.0) + 0.4 * self._shares(points, WIDER)).mean(0)
        return chances / chances.sum()

    def _points(self, draws: int) -> int:
        """An energy on all the rows costs far less for each row than a batch's gradient does."""
        model = self.setup.model
        affordable = 4 * draws * max(self.setup.batch_size, model.least_batch) // model.n
        return power_of_two_below(min(max(affordable, FEWEST_POINTS), MOST_POINTS))

    @cached_property
    def _row_energies(self) -> Callable[..., Array]:
        model, xp = self.setup.model, self.backend.xp
        return self.backend.compile(lambda arrays, z: model.row_energies(xp, arrays, z))

    def _find_shares(self, points: int, spread: float) -> np.ndarray:
        """Return the shares by each way in which a row may be large, from points `spread` times as wide as q.

        An estimator may feel a row's own slope, or only how it differs from the others. One that need not
        take a derivative of the model may feel the row's energy too.
        """
        setup, backend, random = self.setup, self.backend, NumpyRandom(SEED)
        assert setup.sampler is not None
        pairs = power_of_two_below(min(NUMBERS // (4 * setup.model.width), FEWEST_POINTS // 2))
        rarity = setup.sampler.inverse_probabilities
        sizes = np.zeros((2 if setup.estimator.pathwise else 4, setup.model.n))
        with backend.context(), np.errstate(all="ignore"):
            arrays = backend.put(setup.model.arrays)
            for _ in range(points // (2 * pairs)):
                v = spread * random.normal((pairs, setup.width))
                z = setup.point.sample(setup.base.from_normal(np.vstack([v, -v])))
                z = np.vstack([z, z + STEP * random.normal(z.shape)])
                here, near = np.split(backend.get(self._row_energies(arrays, backend.put(z))), 2)
                for i, terms in enumerate((near - here, here)[: len(sizes) // 2]):
                    sizes[2 * i] += _finite_squares(terms)
                    sizes[2 * i + 1] += _finite_squares(terms - np.nansum(terms, 1, keepdims=True) / rarity)
        return np.array([_as_shares(size * rarity) for size in sizes])


def _finite_squares(x: np.ndarray) -> np.ndarray:
    return np.minimum(np.nan_to_num(x * x, nan=0.0), 1e250).sum(0)


def _as_shares(sizes: np.ndarray) -> np.ndarray:
    return sizes / total if (total := sizes.sum()) else np.full(len(sizes), 1 / len(sizes))
