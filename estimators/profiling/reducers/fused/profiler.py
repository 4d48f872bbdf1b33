"""A `Profiler` whose blocks are drawn and reduced by the compiled loops."""

import numpy as np

from ....arrays import Array, Arrays, row_dots
from ....backends import find_backend
from ....batches import Batch
from ....models.regression import Regression
from ....setup import Setup
from ...profiler import Profiler
from . import NUMBA
from .logistic import DENSE, DIAGONAL, TRIANGULAR, block_sums
from .normals import FusedRandom

FAMILIES = {"diagonal": DIAGONAL, "triangular": TRIANGULAR, "dense": DENSE}
NOISE = 2**19  # numbers in a block


class FusedProfiler(Profiler):
    """For a setup that `can_fuse`."""

    random = FusedRandom

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, find_backend("numpy"))
        numbers = setup.width + 2 * setup.batch_size
        self.block = (
            1 << max(NOISE // numbers, min(2 * setup.width, 16 * NOISE // numbers), 1).bit_length() - 1
        )
        self.reduce, self.name = self._reduce, NUMBA

    def _reduce(self, fixed: Arrays, u: np.ndarray, batch: Batch | None) -> tuple[Array, ...]:
        """What `blocks.block_function` gives."""
        setup, model, count = self.setup, self.setup.model, len(u)
        assert isinstance(model, Regression)
        family, (rows, weights) = (
            FAMILIES[setup.family.name],
            batch or (np.empty((count, 0), int), np.empty((count, 0))),
        )
        arrays = map(np.ascontiguousarray, (setup.m, setup.packed.ravel(), u[:, 0], rows, weights))
        first, sums, G, norms = block_sums(family, model.X, float(model.prior.precision), *arrays)
        shift, squares, by_row, diagonal = sums / count
        G = diagonal if family == DIAGONAL else G
        in_C = by_row - (G * G if family == DIAGONAL else row_dots(G, G))
        return first + shift, count * (squares - shift**2), G, count * in_C, float(setup.has_entropy), norms
