"""A reducer whose blocks are drawn and summed by Numba's compiled loops."""

from collections.abc import Callable

import numpy as np

from ....arrays import row_dots
from ....backends import find_backend
from ....models.regression import Regression
from ....setup import Setup
from ....sources.rule import RuleSource
from ....sources.source import Group, Inputs, power_of_two_below
from ...moments import Scatter
from ..compiled import CompiledReducer
from ..reducer import Reducer, Sums
from . import NUMBA
from .logistic import DENSE, DIAGONAL, TRIANGULAR, block_sums
from .normals import FusedRandom

FAMILIES = {"diagonal": DIAGONAL, "triangular": TRIANGULAR, "dense": DENSE}
NOISE = 2**19  # numbers in a block


class FusedReducer(Reducer):
    """It serves a setup that `can_fuse`."""

    name = NUMBA
    source: RuleSource

    def __init__(self, setup: Setup) -> None:
        super().__init__(RuleSource(setup, find_backend("numpy")))
        self.unfused = CompiledReducer(self.source)  # the loops take no weights

    @property
    def block_size(self) -> int:
        setup = self.source.setup
        numbers = setup.width + 2 * setup.batch_size
        return power_of_two_below(max(NOISE // numbers, min(2 * setup.width, 16 * NOISE // numbers)))

    def inputs(self, group: Group) -> Callable[[int], Inputs]:
        return self.source.inputs(group, FusedRandom)

    def block_sums(self, inputs: Inputs) -> Sums:
        if inputs.weights is not None:
            return self.unfused.block_sums(inputs)
        setup, model, count = self.source.setup, self.source.setup.model, len(inputs.values)
        assert isinstance(model, Regression)
        family = FAMILIES[setup.family.name]
        rows, weights = inputs.batch or (np.empty((count, 0), int), np.empty((count, 0)))
        arrays = map(
            np.ascontiguousarray, (setup.m, setup.packed.ravel(), inputs.values[:, 0], rows, weights)
        )
        first, sums, G, norms = block_sums(family, model.X, float(model.prior.precision), *arrays)
        shift, squares, by_row, diagonal = sums / count
        G = diagonal if family == DIAGONAL else G
        in_m = Scatter(count, first + shift, count * (squares - shift**2))
        in_C = Scatter(count, G, count * (by_row - (G * G if family == DIAGONAL else row_dots(G, G))))
        return Sums(in_m, in_C, float(setup.has_entropy), norms)
