"""The gradients of successive training steps, and what they carry from one step to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Array, Arrays, Random
from ..backends.backend import Backend
from ..batches import Batch
from ..drawing import draw, draw_noise
from ..gradients import Gradient, gradient_function, updating_gradient_function
from ..sampling import SCHEMES
from ..setup import Setup
from ..state import initial_state, state_function


class StatelessSteps:
    """These steps depend on q alone, so their memory is empty."""

    epoch: int | None = None  # the steps in an epoch, if anything happens as one begins

    def __init__(self, function: Callable[..., Gradient], data: Any) -> None:
        self.function, self.data = function, data

    def initial_memory(self) -> Arrays:
        return {}

    def gradient(
        self, random: Random, m: Array, C: Array, data: Any, memory: Arrays, place: Any, learning: Any
    ) -> tuple[Array, Array, Arrays]:
        """Return the gradient in m and in C, and the next memory, for the step at this `place` in its epoch.

        Unless it is `learning`, an update of the memory is paid for and then dropped.
        """
        g, G = self.function(random, m, C, data)
        return g, G, memory

    def begin_epoch(
        self, random: Random, m: Array, C: Array, data: Any, memory: Arrays, learning: Any
    ) -> Arrays:
        """Return the memory with which an epoch begins."""
        return memory


class StatefulSteps(StatelessSteps):
    """The memory of these steps holds the estimator's `state`, the `order` of the epoch's rows, or both."""

    def __init__(self, setup: Setup, backend: Backend) -> None:
        self.setup, self.backend, estimator, sampler = setup, backend, setup.estimator, setup.sampler
        self.shuffler = sampler if SCHEMES[setup.sampling].in_epochs else None
        self.interval = estimator.update_every if estimator.has_state else None
        if self.shuffler or self.interval == "epoch":
            self.epoch = sampler.batches_in_epoch if sampler else 1
        make = updating_gradient_function if self.interval == "step" else gradient_function
        self.function: Callable[..., Any] = backend.compile(make(setup, backend))
        self.refresh = backend.compile(state_function(setup, backend))
        self.data = backend.put({"arrays": setup.model.arrays, "tables": sampler.tables if sampler else None})

    def initial_memory(self) -> Arrays:
        """It runs `init` afresh, so that each fit pays for it."""
        arrays = self.data["arrays"]
        state = initial_state(self.setup, self.backend, self.refresh, 0, arrays) if self.interval else None
        order = np.zeros((self.epoch or 1, self.shuffler.size), int) if self.shuffler else None
        return self.backend.put({"state": state, "order": order})

    def gradient(
        self, random: Random, m: Array, C: Array, data: Any, memory: Arrays, place: Any, learning: Any
    ) -> tuple[Array, Array, Arrays]:
        xp, tables, state = self.backend.xp, data["tables"], memory["state"]
        u, batch = draw(self.setup, xp, None if self.shuffler else tables, (), random, random)
        if self.shuffler:
            rows = memory["order"][place]
            batch = Batch(rows, tables["weight"][rows])
        if self.interval != "step":
            g, G = self.function(data["arrays"], m, C, u, batch, state)
            return g, G, memory
        g, G, new = self.function(data["arrays"], *_copies(m, C), u, batch, state)
        return g, G, memory | {"state": self.backend.choose(learning, new, state)}

    def begin_epoch(
        self, random: Random, m: Array, C: Array, data: Any, memory: Arrays, learning: Any
    ) -> Arrays:
        state = memory["state"]
        if self.interval == "epoch":
            u = draw_noise(self.setup, self.backend.xp, random, (1,))
            new = self.refresh(data["arrays"], *_copies(m, C), u, None, state)
            state = self.backend.choose(learning, new, state)
        return {"state": state, "order": self.shuffler.shuffle(random) if self.shuffler else None}


def _copies(m: Array, C: Array) -> tuple[Array, Array]:
    """A state may keep m and C, whose own memory Adam overwrites."""
    return m * 1, C * 1
