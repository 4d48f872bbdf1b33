"""A library's own gradient function, which draws its own noise, and the eager code that runs around it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, unknown_name

from .arrays import Array
from .backends import BACKENDS, find_backend
from .backends.backend import Backend
from .backends.numpy import OPS, NumpyBackend
from .models.adapters.density import name_of
from .models.adapters.user_errors import UserCodeFailed, guarded
from .rules import ESTIMATORS
from .rules.objectives import objective_of
from .rules.reparam import REPARAM
from .rules.rule import Draws, Estimator, Terms
from .setup import Setup
from .variational.coordinates import convert

SEEDS = 2**31  # every framework takes a seed below this


@dataclass(frozen=True)
class FinishedGradient(Estimator):
    """What `from_gradient` returns."""

    function: Callable[..., Any] = field(kw_only=True)
    takes: str | None = None  # the framework whose arrays it is given, if not NumPy
    implements: Estimator | None = None

    @property
    def is_rule(self) -> bool:
        return False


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
    found = FinishedGradient(
        name,
        _has_no_terms,
        tuple(need for need in like.needs if not need.startswith("hessian")),
        pathwise=like.pathwise if implements else None,
        objective=objective or like.objective,
        function=function,
        takes=backend,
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


def _has_no_terms(draws: Draws) -> Terms:
    raise InputError("An estimator from from_gradient draws its own noise, and cannot be given any.")


class Host(NumpyBackend):
    """NumPy around a finished function, with the name and dtype of the arrays that the function returns."""

    def __init__(self, setup: Setup, dtype: str, device: str) -> None:
        assert isinstance(setup.estimator, FinishedGradient)
        self.setup, self.estimator = setup, setup.estimator
        if device != "cpu" and not self.estimator.takes:
            raise InputError(
                f"{self.estimator.name} is given NumPy arrays. For --device {device}, name its framework, as "
                'in from_gradient(function, backend="torch").'
            )
        self.inputs = find_backend(self.estimator.takes or "numpy", dtype, device)
        result = self._try_once()
        single = dtype != "float64" or any(str(part.dtype).endswith("32") for part in result)
        super().__init__("float32" if single else "float64", "cpu")
        self.name = self.estimator.takes or _framework(result[0])

    @contextmanager
    def context(self) -> Iterator[None]:
        with super().context(), self.inputs.context():
            yield

    def get(self, array: Array) -> np.ndarray:
        return np.asarray(array.detach().cpu() if hasattr(array, "detach") else array, dtype=float)

    def wait(self, result: Any) -> Any:
        for part in result:
            if hasattr(part, "block_until_ready"):
                part.block_until_ready()
        if self.inputs.device != "cpu" and self.inputs.name == "torch":
            self.inputs.wait(result)
        return result

    @cached_property
    def point(self) -> tuple[Array, Array]:
        """The setup's, as the function takes it. Ask for it inside `context()`."""
        return self._as_inputs(self.setup.m, self.setup.packed)

    def _as_inputs(self, m: np.ndarray, C: np.ndarray) -> tuple[Array, Array]:
        return self.inputs.put(m.copy()), self.inputs.put(C.copy())

    def call(self, m: Array, C: Array, seed: int) -> Any:
        """The function as it is."""
        return guarded(f"The estimator {self.estimator.name}", self.estimator.function, m, C, seed)

    def at_point(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self.as_gradient(self.call(*self.point, seed), self.setup.packed)

    def gradient(self, m: np.ndarray, C: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        return self.as_gradient(self.call(*self._as_inputs(m, C), seed), C)

    def as_gradient(self, result: Any, C: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its result at C in NumPy arrays of their own, within the family and in the setup's coordinates."""
        family, (g, G) = self.setup.family, (np.array(self.get(part)) for part in result)
        return g, convert(OPS, family, self.setup.coordinates, C, family.restrict(OPS, G))

    def _try_once(self) -> Any:
        name, wanted = self.estimator.name, (self.setup.m, self.setup.packed)
        with self.context():
            given = self._as_inputs(*wanted)
            before = [self.get(part).copy() for part in given]
            try:
                result = self.call(*given, 0)
            except UserCodeFailed as error:
                if self.estimator.takes:
                    raise
                hint = (
                    'It was given NumPy arrays. For others, use from_gradient(..., backend="torch") or "jax".'
                )
                raise UserCodeFailed(f"{error} {hint}") from error
            if any((self.get(now) != old).any() for now, old in zip(given, before, strict=True)):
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


def _framework(array: Array) -> str:
    library = type(array).__module__.partition(".")[0]
    return "jax" if library.startswith("jax") else "torch" if library == "torch" else "numpy"


def host_for(setup: Setup, backend: Backend) -> Backend:
    """What runs the setup's estimator if `backend` is asked for. A finished one keeps its framework."""
    if isinstance(backend, Host):
        if backend.setup is setup:
            return backend
        backend = backend.inputs
    if not isinstance(setup.estimator, FinishedGradient):
        return backend
    return Host(setup, "tf32" if backend.tf32 else backend.dtype.name, backend.device)


def seeds_of(seed: int, start: int, count: int) -> np.ndarray:
    """Those of a run's draws from `start` on. None repeats, and neighbouring runs are far apart."""
    offset = np.random.SeedSequence(seed).generate_state(1)[0]
    return (np.arange(start, start + count, dtype=np.uint64) * np.uint64(2654435761) + offset) % SEEDS
