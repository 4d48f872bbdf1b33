"""An estimator's state: starting it, updating it, and preparing it at a point to be held fixed."""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .arrays import Array, Arrays
from .backends import find_backend
from .backends.backend import Backend
from .backends.numpy import OPS, NumpyRandom
from .batches import Batch
from .drawing import checked_terms, draw, draw_noise, make_draws
from .models.user_errors import UserCodeFailed
from .rules import is_built_in
from .rules.rule import Draws
from .setup import Setup

MOST_UPDATES, FEWEST_UPDATES = 1000, 16
OPERATIONS = 1e9  # what preparing a state may cost, above the fewest updates
SEED = (2**31, 0)  # of the noise that prepares a state: no user's seed, so independent of every profile
_prepared: "WeakKeyDictionary[Setup, dict[Backend, Arrays]]" = WeakKeyDictionary()


def next_state(setup: Setup, draws: Draws) -> Arrays:
    """What `init` returns if the draws have no state yet, and otherwise what `update` does."""
    estimator, old = setup.estimator, draws.state
    step, function = ("init", estimator.init) if old is None else ("update", estimator.update)
    assert function is not None
    new = function(draws)
    if not isinstance(new, dict) or not all(hasattr(value, "shape") for value in new.values()):
        raise UserCodeFailed(
            f"The {step} of {estimator.name} must return a dictionary of arrays. Make a number an array "
            "too, as draws.xp.zeros_like(draws.m).sum() does."
        )
    if old is not None and _shapes(new) != _shapes(old):
        raise UserCodeFailed(
            f"The update of {estimator.name} must keep the state's names and shapes, {_shapes(old)}. "
            f"It returned {_shapes(new)}."
        )
    return new


def _shapes(state: Arrays) -> dict[str, tuple[int, ...]]:
    return {name: tuple(value.shape) for name, value in state.items()}


def state_function(setup: Setup, backend: Backend) -> Callable[..., Arrays]:
    """The pure function (arrays, m, C, u, batch, state) -> next state, for u of shape (1, K, d)."""

    def advance(arrays: Arrays, m: Array, C: Array, u: Array, batch: Batch | None, state: Any) -> Arrays:
        return next_state(setup, make_draws(setup, backend, arrays, (m, C), u, batch, state))

    return advance


def updates_to_prepare(setup: Setup) -> int:
    """A state that is updated once an epoch sees all the rows each time, and needs few."""
    if setup.estimator.update_every == "epoch":
        return FEWEST_UPDATES
    return max(min(int(OPERATIONS / setup.operations), MOST_UPDATES), FEWEST_UPDATES)


def initial_state(
    setup: Setup, backend: Backend, advance: Callable[..., Arrays], updates: int = 0, arrays: Any = None
) -> Arrays:
    """The state after `init` and so many updates at the setup's point, as NumPy arrays of its own.

    `advance` is `state_function`, compiled or not, and `arrays` are the model's, if they are on the
    device already. Every backend is given the same noise.
    """
    for_noise, for_rows = NumpyRandom((*SEED, 0)), NumpyRandom((*SEED, 1))
    on_batches = setup.sampler and setup.estimator.update_every == "step"
    tables = setup.sampler.tables if setup.sampler and on_batches else None
    with backend.context():
        fixed = arrays or backend.put(setup.model.arrays), backend.put(setup.m), backend.put(setup.packed)
        state = advance(*fixed, backend.put(draw_noise(setup, OPS, for_noise, (1,))), None, None)
        for _ in range(updates):
            state = advance(
                *fixed, *map(backend.put, draw(setup, OPS, tables, (1,), for_noise, for_rows)), state
            )
        return {name: np.array(backend.get(value), _kind(value)) for name, value in state.items()}


def _kind(array: Array) -> type:
    """A count stays a whole number, and a flag a flag."""
    dtype = str(array.dtype)
    return int if "int" in dtype else bool if "bool" in dtype else float


def prepared_state(setup: Setup, backend: Backend) -> Arrays | None:
    """What a profile holds fixed: the state that training would reach if q stayed at this point."""
    if not setup.estimator.has_state:
        return None
    if is_built_in(setup.estimator) and "numpy" in setup.model.backends:
        backend = find_backend("numpy")  # which gives the same state soonest
    known = _prepared.setdefault(setup, {})
    if backend not in known:
        advance = backend.compile(state_function(setup, backend))
        known[backend] = initial_state(setup, backend, advance, updates_to_prepare(setup))
    return known[backend]


def keeps_hidden_state(setup: Setup, backend: Backend) -> bool:
    """Whether the estimator gives another answer to the same draws after it has seen others.

    It runs uncompiled, since a compiled function is traced once and would keep what it first saw.
    """
    random, tables = NumpyRandom((*SEED, 2)), setup.sampler.tables if setup.sampler else None
    state = (
        initial_state(setup, backend, state_function(setup, backend)) if setup.estimator.has_state else None
    )
    with backend.context():
        arrays, point = backend.put(setup.model.arrays), (backend.put(setup.m), backend.put(setup.packed))

        def answer(u: Array, batch: Batch | None) -> np.ndarray:
            u, batch = backend.put(u.copy()), backend.put(batch)
            draws = make_draws(setup, backend, arrays, point, u, batch, backend.put(state))
            parts = checked_terms(setup, draws)
            return np.concatenate([backend.get(part).ravel() for part in parts if part is not None])

        same, other = (draw(setup, OPS, tables, (1,), random, random) for _ in range(2))
        first = answer(*same)
        for _ in range(12):  # some keep a value for several calls before they use it
            answer(*other)
        again = answer(*same)
    return bool(np.linalg.norm(again - first) > 100 * np.finfo(backend.dtype).eps * np.linalg.norm(first))
