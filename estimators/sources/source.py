"""What a source of gradients provides to the profiler, the timer and the optimiser."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from ..arrays import Array, Random
from ..backends import find_backend
from ..backends.backend import Backend
from ..batches import Batch
from ..gradients import Gradient
from ..rules.rule import Draws, Estimator, Terms
from ..setup import Setup
from .steps import StatelessSteps

SEEDS = 2**31  # every framework takes a seed below this


class Group(NamedTuple):
    """A profile is made in groups of draws, and each group has a random stream of its own."""

    seed: int  # that of the whole profile
    number: int
    start: int  # the number of draws in the groups before this one
    size: int


class Inputs(NamedTuple):
    """What determines a block of gradients: their noise and batches or, failing that, a seed for each."""

    values: Array
    batch: Batch | None = None
    weights: np.ndarray | None = None  # for draws that favour rare inputs. These are always NumPy's

    def part(self, start: int, size: int = 1) -> "Inputs":
        some = slice(start, start + size)
        batch = self.batch and Batch(self.batch.rows[some], self.batch.weights[some])
        return Inputs(self.values[some], batch, None if self.weights is None else self.weights[some])


class Gradients(NamedTuple):
    """A block of gradients in NumPy arrays. A part that never varies may be given only once."""

    m: np.ndarray
    C: np.ndarray  # packed as the family holds it
    entropy: float = 0.0  # the multiple of the entropy's gradient that is still to be subtracted from each


class Source:
    """A source computes noisy gradients for one setup. A subclass needs to define only `gradient`.

    Everything here is to be called inside `context()`.
    """

    takes_noise = False  # whether the profiler hands it its noise. Otherwise it is handed seeds
    thread_safe = False
    gains_from_threads = True  # whether it may factorise a matrix that is large enough for that

    def __init__(self, setup: Setup, backend: Backend) -> None:
        self.setup, self.backend = setup, backend
        self.loop_backend = backend  # it runs any loop of steps, and holds the arrays of `gradient`
        self.name, self.dtype = backend.name, backend.dtype  # those of the code that does the computing

    def gradient(self, random: Random, m: Array, C: Array, data: Any) -> Gradient:
        """Return one gradient, in the setup's coordinates, with noise that it draws from `random`."""
        raise NotImplementedError

    @cached_property
    def data(self) -> Any:
        """These are the arrays that `gradient` reads. As arguments, they are not compiled into a loop."""
        return None

    def context(self) -> AbstractContextManager[Any]:
        return self.backend.context()

    def training_steps(self) -> StatelessSteps:
        return StatelessSteps(self.gradient, self.data)

    # The timer calls a source as its own users would. One that holds q in another form overrides these.

    @cached_property
    def native_point(self) -> tuple[Array, Array]:
        return self.loop_backend.put(self.setup.m), self.loop_backend.put(self.setup.packed)

    def native_gradient(self, random: Random, m: Array, scale: Array, data: Any) -> Gradient:
        return self.gradient(random, m, scale, data)

    def caller(self, seed: int) -> Callable[[], Any]:
        """Return a function that computes a new gradient at the setup's point, and waits for it."""
        call, wait = self.loop_backend.seeded(self.native_gradient, seed), self.loop_backend.wait
        (m, C), data = self.native_point, self.data
        return lambda: wait(call(m, C, data))

    def to_numpy(self, result: Any) -> Gradient:
        """Convert what a call returned to what `gradient` would have, in NumPy arrays."""
        return self.loop_backend.get(result[0]), self.loop_backend.get(result[1])

    # The profiler asks for gradients in blocks.

    @property
    def block_size(self) -> int:
        """This many gradients fit in the backend's budget for a block. It is a power of two."""
        return power_of_two_below(self.loop_backend.block // (3 * self.setup.packed.size))

    def prepare_blocks(self) -> None:
        """Do once whatever every block needs, before any thread asks for one."""

    def inputs(self, group: Group) -> Callable[[int], Inputs]:
        """Return a function that gives the inputs of the group's next so many gradients.

        No seed repeats within a profile, and those of neighbouring profiles are far apart.
        """
        offset, drawn = np.random.SeedSequence(group.seed).generate_state(1)[0], group.start

        def next_seeds(count: int) -> Inputs:
            nonlocal drawn
            numbers, drawn = np.arange(drawn, drawn + count, dtype=np.uint64), drawn + count
            return Inputs((numbers * np.uint64(2654435761) + offset) % SEEDS)

        return next_seeds

    def gradients(self, inputs: Inputs) -> Gradients:
        in_m, in_C = zip(*map(self.at_seed, inputs.values.tolist()), strict=True)
        return Gradients(np.stack(in_m), np.stack(in_C))

    @cached_property
    def at_seed(self) -> Callable[[int], Gradient]:
        """This function gives the gradient at the setup's point for a seed, in NumPy arrays."""
        backend = self.loop_backend
        compiled = backend.compile(lambda seed, *arguments: self.gradient(backend.random(seed), *arguments))
        arguments = backend.put(self.setup.m), backend.put(self.setup.packed), self.data

        def at_seed(seed: int) -> Gradient:
            in_m, in_C = compiled(seed, *arguments)
            return backend.get(in_m), backend.get(in_C)

        return at_seed

    def describe_failure(self, inputs: Inputs, number: int) -> str:
        """Say that draw `number`, which had these inputs, was not finite."""
        return (
            f"{self.setup.estimator.name} gave a NaN or infinite gradient with the seed {inputs.values[0]}."
        )


def power_of_two_below(limit: int) -> int:
    """Return the largest power of two that is at most `limit`, or 1."""
    return 1 << max(limit, 1).bit_length() - 1


def _has_no_terms(draws: Draws) -> Terms:
    raise InputError("This estimator draws its own noise, and cannot be given any.")


@dataclass(frozen=True)
class ExternalEstimator(Estimator):
    """An estimator whose code is not ours. It draws its own noise, and runs in its own framework only."""

    terms: Callable[[Draws], Terms] = _has_no_terms
    source: Callable[[Setup, Backend], Source] = field(kw_only=True)
    framework: str = field(default="numpy", kw_only=True)  # whose arrays it is given
    implements: Estimator | None = field(default=None, kw_only=True)  # the built-in one that it claims to be

    def backend_like(self, other: Backend) -> Backend:
        """Return its framework's backend, with the dtype and the device of another."""
        return find_backend(self.framework, "tf32" if other.tf32 else other.dtype.name, other.device)
