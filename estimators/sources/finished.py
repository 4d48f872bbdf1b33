"""A library's own gradient function, which draws its own noise from a seed, as a source."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, unknown_name

from ..arrays import Array, Random
from ..backends import BACKENDS, find_backend
from ..backends.backend import Backend
from ..backends.numpy import OPS
from ..gradients import Gradient
from ..models.adapters.density import name_of
from ..models.user_errors import UserCodeFailed, guarded
from ..rules import ESTIMATORS
from ..rules.objectives import objective_of
from ..rules.reparam import REPARAM
from ..rules.rule import Estimator
from ..setup import Setup
from ..variational.coordinates import convert
from .source import SEEDS, ExternalEstimator, Source


def from_gradient(
    function: Callable[[Any, Any, int], tuple[Any, Any]],
    *,
    name: str | None = None,
    backend: str | None = None,
    implements: str | None = None,
    objective: str | None = None,
) -> Estimator:
    """A finished estimator, in any framework, to be given as `estimator=`.

    `function(m, C, seed)` draws its own noise from the whole number `seed`, and returns the gradient of −ELBO
    as a pair of arrays shaped like m and C. It is given NumPy arrays, or those of `backend`.
    `implements` names the built-in estimator that it is meant to be, whose bounds then apply to it.
    `objective` is for a gradient of something other than −ELBO.
    """
    name = name or name_of(function)
    if not takes_a_point_and_seed(function):
        raise InputError(f"from_gradient needs a function of (m, C, seed), and {name} is not one.")
    if backend is not None and backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
    if implements is not None and implements not in ESTIMATORS:
        raise unknown_name("estimator", implements, ESTIMATORS)
    like = ESTIMATORS[implements] if implements else REPARAM
    if implements and objective not in (None, like.objective_name):
        raise InputError(
            f"{implements} is for {objective_of(like).title}, not for the objective {objective}."
        )
    found = ExternalEstimator(
        name,
        needs=tuple(need for need in like.needs if not need.startswith("hessian")),
        pathwise=like.pathwise if implements else None,
        objective=objective or like.objective,
        source=partial(FinishedSource, function, backend is not None),
        framework=backend or "numpy",
        implements=like if implements else None,
    )
    objective_of(found)
    return found


def takes_a_point_and_seed(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        return callable(function)
    return True


class FinishedSource(Source):
    """The function is timed as it is. Any loop around it runs in NumPy, which converts its arrays."""

    def __init__(
        self, function: Callable[..., Any], names_backend: bool, setup: Setup, backend: Backend
    ) -> None:
        super().__init__(setup, backend)
        self.function = partial(guarded, f"The estimator {setup.estimator.name}", function)
        result = self._try_once(names_backend)
        # Whatever it is given, it may compute in another framework, or in float32.
        if any(str(part.dtype).endswith("32") for part in result):
            self.dtype = np.dtype("float32")
        self.name = backend.name if names_backend else _framework(result[0])
        self.loop_backend = find_backend("numpy", self.dtype.name)

    @contextmanager
    def context(self) -> Iterator[None]:
        with find_backend("numpy").context(), self.backend.context():
            yield

    def gradient(self, random: Random, m: np.ndarray, C: np.ndarray, data: None) -> Gradient:
        return self._converted(self.function(*self._arguments(m, C), int(random.integers(SEEDS, ()))), C)

    def caller(self, seed: int) -> Callable[[], Any]:
        (m, C), seeds = self._point, itertools.count(seed * 2**20)
        return lambda: self._wait(self.function(m, C, next(seeds) % SEEDS))

    def to_numpy(self, result: Any) -> Gradient:
        return self._converted(result, self.setup.packed)

    @cached_property
    def at_seed(self) -> Callable[[int], Gradient]:
        return lambda seed: self.to_numpy(self.function(*self._point, seed))

    @cached_property
    def _point(self) -> tuple[Array, Array]:
        return self._arguments(self.setup.m, self.setup.packed)

    def _arguments(self, m: np.ndarray, C: np.ndarray) -> tuple[Array, Array]:
        return self.backend.put(m.copy()), self.backend.put(C.copy())

    def _wait(self, result: Any) -> Any:
        for part in result:
            if hasattr(part, "block_until_ready"):
                part.block_until_ready()
        return self.backend.wait(result) if self.backend.name == "torch" else result

    def _converted(self, result: Any, C: np.ndarray) -> Gradient:
        """Return its result at C in new NumPy arrays, within the family and in the setup's coordinates."""
        family, (g, G) = self.setup.family, map(_copy_to_numpy, result)
        return g, convert(OPS, family, self.setup.coordinates, C, family.restrict(OPS, G))

    def _try_once(self, names_backend: bool) -> Any:
        name, wanted = self.setup.estimator.name, (self.setup.m, self.setup.packed)
        with self.context():
            given = self._arguments(*wanted)
            before = [*map(_copy_to_numpy, given)]
            try:
                result = self.function(*given, 0)
            except UserCodeFailed as error:
                if names_backend:
                    raise
                hint = (
                    'It was given NumPy arrays. For others, use from_gradient(..., backend="torch") or "jax".'
                )
                raise UserCodeFailed(f"{error} {hint}") from error
            if any((_copy_to_numpy(now) != old).any() for now, old in zip(given, before, strict=True)):
                raise UserCodeFailed(f"{name} changed the m or C that it was given. It must work on copies.")
        is_pair = isinstance(result, tuple | list) and all(hasattr(part, "shape") for part in result)
        shapes = [tuple(part.shape) for part in result] if is_pair else None
        if shapes != [part.shape for part in wanted]:
            found = f"arrays of shapes {shapes}" if is_pair else f"an object of type {type(result).__name__}"
            raise UserCodeFailed(
                f"{name} must return two arrays, shaped like m and C, which in the {self.setup.family.name} "
                f"family is {wanted[0].shape} and {wanted[1].shape}. It returned {found}."
            )
        return result


def _copy_to_numpy(array: Array) -> np.ndarray:
    return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array, dtype=float).copy()


def _framework(array: Array) -> str:
    library = type(array).__module__.partition(".")[0]
    return "jax" if library.startswith("jax") else "torch" if library == "torch" else "numpy"
