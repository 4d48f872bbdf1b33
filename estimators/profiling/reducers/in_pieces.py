"""A user's JAX model profiled a few draws at a time, with a block on each core.

Where the model's work is not in matrix products, its temporaries then stay in the cache.
"""

import copy
import threading
from functools import cached_property
from typing import Any

from ...backends import find_backend
from ...setup import Setup
from ...sources.rule import RuleSource
from ...sources.source import Group, Inputs
from .compiled import CompiledReducer
from .reducer import Sums

IN_PIECES = "jax-in-pieces"
PIECE = 2**13  # numbers in one of a piece's temporaries
WORTH_COMPILING_AGAIN = 10**8  # draws × the model's width: a few seconds of work


def suits_pieces(setup: Setup, device: str, draws: float) -> bool:
    model = setup.model
    is_users_jax = model.backends == ("jax",) and not model.built_in and not setup.estimator.framework
    plain = setup.sampler is None and setup.estimator.pathwise in ("energy", "energy + log q")
    return is_users_jax and plain and device == "cpu" and WORTH_COMPILING_AGAIN / draws < model.width <= PIECE


class PiecewiseReducer(CompiledReducer):
    name = IN_PIECES

    def __init__(self, setup: Setup, dtype: str) -> None:
        backend: Any = copy.copy(find_backend("jax", dtype))
        backend.piece = max(PIECE // (setup.model.width * setup.particles), 1)
        super().__init__(RuleSource(setup, backend))
        self.jax = backend
        self.traced, self.tracing = set[tuple[int, bool]](), threading.Lock()

    @cached_property
    def thread_safe(self) -> bool:
        with self.jax.context():
            u = self.jax.put(self.inputs(Group(0, 0, 0, 2))(2).values)
            return self.jax.is_self_contained(self.reduce, self.source.fixed, u, None)

    def block_sums(self, inputs: Inputs) -> Sums:
        """The user's Python runs for each new kind of block, and must do so on one thread at a time."""
        if (kind := (len(inputs.values), inputs.weights is None)) in self.traced:
            return super().block_sums(inputs)
        with self.tracing:
            sums = super().block_sums(inputs)
            self.traced.add(kind)
        return sums
