"""A NumPyro SVI's gradients are summed where they are made, several whole groups in one compiled call."""

import math
import threading
from functools import cached_property

import numpy as np

from ...sources.source import Group
from ...sources.svi import SviSource
from ..moments import Scatter
from .plain import PlainReducer
from .reducer import NonFiniteGradient, Sums

LONG = 2**14  # parameters, beyond which one group's sums are enough to hold at once


class SviReducer(PlainReducer):
    source: SviSource
    _explaining = threading.Lock()  # Several threads may fail at once, and a model runs on one at a time.

    @cached_property
    def _explanation(self) -> str:
        return self.source.svi.explain_failure()

    @property
    def groups_at_once(self) -> int:
        return 4 if self.source.svi.d <= LONG else 1

    def whole_groups(self, groups: list[Group], block: int) -> list[Sums]:
        svi, seeds = self.source.svi, [self.inputs(group)(group.size).values for group in groups]
        found, zeros = [], np.zeros(svi.d)
        with self.source.context():
            for mean, squares, norms in svi.sums(seeds, block, self.groups_at_once):
                in_m = Scatter(len(norms), mean, squares)
                if not math.isfinite(in_m.squares):
                    with self._explaining:
                        raise NonFiniteGradient(self._explanation)
                found.append(Sums(in_m, Scatter(len(norms), zeros, zeros), 0.0, norms))
        return found
