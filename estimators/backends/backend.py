"""What a runtime provides. The defaults are those of an eager framework."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gradnoise.datasets.sparse import is_sparse

from ..arrays import Array, Ops, Random, SparseRows
from ..batches import Batch


class Backend:
    name: str
    xp: Ops
    autodiff = True
    solves_with_scipy = False  # whether its linear algebra runs on SciPy's BLAS, beside its own threads
    block = 2**21  # numbers that a profiling block should hold at once
    band = 2**62  # numbers that an optimiser should update in place at a time: by default, all

    def __init__(self, dtype: str, device: str) -> None:
        self.dtype = np.dtype("float32" if dtype == "tf32" else dtype)
        self.tf32, self.device = dtype == "tf32", device
        # glibc hands large temporaries back to the kernel, and pays in page faults to get them again,
        # until it has seen a larger one freed. This halves a profile's time, and stops a timing from
        # depending on what the process did before.
        np.empty(31 * 2**20, np.uint8)

    def context(self) -> AbstractContextManager[Any]:
        """The framework's settings for this backend. All work happens inside, and they are restored after."""
        return nullcontext()

    @property
    def gpu_name(self) -> str:
        """It is asked for only with the device cuda."""
        raise NotImplementedError

    def put(self, tree: Any) -> Any:
        """NumPy and sparse arrays, alone or in dictionaries and batches, on the device and in the dtype."""
        if tree is None:
            return None
        if isinstance(tree, dict):
            return {name: self.put(value) for name, value in tree.items()}
        if isinstance(tree, Batch):
            return Batch(*map(self.put, tree))
        if is_sparse(tree):
            return self.transfer_sparse(tree.astype(self.dtype, copy=False))
        array = np.asarray(tree)
        return self.transfer(array.astype(self.dtype, copy=False) if array.dtype.kind == "f" else array)

    def transfer(self, array: np.ndarray) -> Array:
        raise NotImplementedError

    def transfer_sparse(self, matrix: Any) -> Any:
        rows = np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))
        indices = (part.astype(np.int64) for part in (matrix.indices, matrix.indptr, rows))
        return SparseRows(self.transfer(matrix.data), *map(self.transfer, indices))

    def get(self, array: Array) -> np.ndarray:
        """An array on the host, in float64."""
        return np.asarray(array, dtype=float)

    def wait(self, result: Any) -> Any:
        """`result`, once it has been computed."""
        return result

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def cache_compilations(self, folder: str) -> None:
        """From now on, keep compiled code in `folder` and reuse what is there. It is for a worker process."""

    def random(self, seed: int) -> Random:
        raise NotImplementedError

    def seeded(self, function: Callable[..., Any], seed: int) -> Callable[..., Any]:
        """`function(random, *args)` as a function of `args` that draws new noise at each call."""
        random = self.random(seed)
        return lambda *args: function(random, *args)

    def repeated(self, body: Callable[..., Any], in_place: bool = False) -> Callable[..., Any]:
        """From `body(random, state, *args) -> state`, the loop `(seed, steps, state, *args) -> state`.

        With `in_place`, the loop may overwrite the state that it is given.
        """

        def loop(seed: int, steps: int, state: Any, *args: Any) -> Any:
            random = self.random(seed)
            for _ in range(steps):
                state = body(random, state, *args)
            return state

        return loop

    def in_epochs(
        self, body: Callable[..., Any], turn: Callable[..., Any], length: int
    ) -> Callable[..., Any]:
        """Like `repeated` in place, with `turn` run as each epoch of `length` steps begins.

        The state is a named tuple, whose `place` is that of the next step in its epoch. The loop keeps it.
        """

        def loop(seed: int, steps: int, state: Any, *args: Any) -> Any:
            random = self.random(seed)
            for _ in range(steps):
                if not (place := state.place):
                    state = turn(random, state, *args)
                state = body(random, state, *args)._replace(place=(place + 1) % length)
            return state

        return loop

    def choose(self, condition: Any, first: Any, second: Any) -> Any:
        """`first` or `second`, which are dictionaries of arrays, by a condition on a loop's argument."""
        return first if condition else second

    def grad(self, loss: Callable[..., Array], *args: Array) -> tuple[Array, ...]:
        """The gradient of a scalar in each of its arguments."""
        raise NotImplementedError

    def grad_of_sum(self, loss: Callable[[Array], Array], z: Array) -> Array:
        """The gradient of a scalar that is a sum of like terms, one for each entry along z's first axis."""
        return self.grad(loss, z)[0]

    def linearised_gradient(self, loss: Callable[[Array], Array], x: Array, v: Array) -> Array:
        """The gradient of a scalar at x, plus the product of its Hessian there with v."""
        raise NotImplementedError

    def second_derivatives(self, loss: Callable[..., Array], x: Array, *args: Array) -> Array:
        """The Hessian of `loss(x, *args)` in x, for each entry along the first axis of `args`."""
        raise NotImplementedError
