"""A user's own SVI as a source: the library's own loss, differentiated by the library."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from ..arrays import Array, Random
from ..backends import find_backend
from ..backends.backend import Backend
from ..gradients import Gradient
from ..models.adapters.svi import Svi
from ..setup import Setup
from ..variational.families import DIAGONAL
from .source import ExternalEstimator, Gradients, Inputs, Source, power_of_two_below

NUMBERS = 2**17  # in a block, which then stays in the cache
MOST_IN_A_BLOCK = 256


def svi_setup(svi: Svi) -> Setup:
    """All of its parameters stand in m. There is no q of ours, so C is zero and so is the gradient in C."""
    estimator = ExternalEstimator(svi.loss_name, needs=(), source=SviSource, framework=svi.backends[0])
    return Setup(svi, svi.values, np.zeros(svi.d), estimator, family=DIAGONAL)


class SviSource(Source):
    """It runs in the precision that the user's own steps have, whatever backend is asked for."""

    def __init__(self, setup: Setup, backend: Backend) -> None:
        assert isinstance(setup.model, Svi)
        self.svi = setup.model
        super().__init__(setup, backend)
        self.loop_backend, self.dtype = find_backend("numpy"), np.dtype(self.svi.dtype)
        self.thread_safe, self._in_C = self.svi.thread_safe, np.zeros((1, self.svi.d))

    def context(self) -> AbstractContextManager[Any]:
        return self.svi.context()

    @property
    def block_size(self) -> int:
        """A model's matrix products need a few draws at once, if memory allows."""
        numbers = self.svi.width + 3 * self.svi.d
        size = max(NUMBERS // numbers, min(32 * NUMBERS // numbers, 32))
        return power_of_two_below(min(size, MOST_IN_A_BLOCK))

    def gradients(self, inputs: Inputs) -> Gradients:
        return Gradients(self.svi.gradients(inputs.values).astype(float, copy=False), self._in_C)

    def gradient(self, random: Random, m: Array, C: Array, data: Any) -> Gradient:
        raise InputError(f"{self.svi.name} is timed by its library's own step only. Use the task “time”.")

    def caller(self, seed: int) -> Callable[[], Any]:
        return self.gradient(self.loop_backend.random(seed), None, None, None)  # type: ignore[return-value]

    def own_steps(self) -> Callable[[int], np.ndarray]:
        """Return a function that takes so many of the library's steps, each time from the same start."""
        with self.context():
            steps = self.svi.steps()

        def work(count: int) -> np.ndarray:
            with self.context():
                return steps(count)

        return work

    def describe_failure(self, inputs: Inputs, number: int) -> str:
        return self.svi.explain_failure()
