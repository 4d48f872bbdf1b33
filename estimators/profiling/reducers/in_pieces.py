"""A user's JAX model profiled a few draws at a time, with a block on each core.

Where the model's work is not in matrix products, its temporaries then stay in the cache.
"""

import copy
import threading
from typing import Any

import numpy as np

from ...backends import find_backend
from ...batches import Batch
from ...setup import Setup
from ..profiler import Profiler

IN_PIECES = "jax-in-pieces"
PIECE = 2**13  # numbers in one of a piece's temporaries
WORTH_COMPILING_AGAIN = 10**8  # draws × the model's width: a few seconds of work


def suits_pieces(setup: Setup, device: str, draws: float) -> bool:
    model = setup.model
    is_users_jax = model.backends == ("jax",) and not model.built_in
    plain = setup.sampler is None and setup.estimator.pathwise in ("energy", "energy + log q")
    return is_users_jax and plain and device == "cpu" and WORTH_COMPILING_AGAIN / draws < model.width <= PIECE


class PiecewiseProfiler(Profiler):
    def __init__(self, setup: Setup, dtype: str) -> None:
        backend: Any = copy.copy(find_backend("jax", dtype))
        backend.piece = max(PIECE // (setup.model.width * setup.particles), 1)
        super().__init__(setup, backend)
        self.name, self.traced, self.tracing = IN_PIECES, set[int](), threading.Lock()
        with backend.context():
            u = backend.put(self._noise((0, 0))(2)[0])
            self.in_threads = backend.is_self_contained(self.reduce, self.fixed, u, None)

    def _reduced(self, u: Any, batch: Batch | None) -> list[np.ndarray]:
        """The user's Python runs whenever a block has a new size, and must do so on one thread at a time."""
        if len(u) in self.traced:
            return super()._reduced(u, batch)
        with self.tracing:
            found = super()._reduced(u, batch)
            self.traced.add(len(u))
        return found
