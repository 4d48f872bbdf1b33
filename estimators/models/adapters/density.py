"""Every user's model shares this handling of its rows, its checks, and the step from one point to many."""

import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays, Ops
from ...backends import find_backend
from ...batches import Batch
from ...memory_budget import OPTIONAL_AND_SLOW, matrix_fits
from ..evaluation import Evaluator
from ..faults.records import Site, in_numpy
from ..layout import ArrayLayout, Layout
from ..model import Model, Smoothness
from .constants import checked_smoothness
from .probing import check_gradient, probe_points, warn_of_flat_coordinates
from .records import Constants, Rows
from .rounded_data import name_rounded_data, variables_of

LARGEST_DIMENSION = 10_000_000
MOST_DERIVED = 2**25  # numbers in the draws of what a model derives from its latent variables
WHOLE = "whole "  # This begins the key of an array that the log density takes whole, and not by rows.


class Density(Model):
    """This model has log p(z) = log_density(z) + Σ rows. It runs in its own framework only."""

    thread_safe = False  # it is arbitrary Python, and effect handlers share one stack
    built_in = False
    may_have_a_funnel = True
    function: Callable[..., Any]
    rows: Rows | None
    named: bool  # whether the user chose its name
    _smoothness: Smoothness | None = None
    seen_finite = False  # whether its density was finite at every trial point

    def __init__(
        self,
        function: Callable[..., Any],
        d: int,
        rows: Rows | None,
        name: str | None,
        data: Sequence[Any] = (),
    ) -> None:
        """The function is given the arrays in `data` after z."""
        if not callable(function):
            raise InputError(f"A model is made from a function, not from {type(function).__name__}.")
        if isinstance(d, bool) or not isinstance(d, numbers.Integral) or not 1 <= d <= LARGEST_DIMENSION:
            raise InputError(
                f"d is the length of z, a whole number from 1 to {LARGEST_DIMENSION:,}, not {d!r}."
            )
        self.function, self.d, self.rows, self.named = function, int(d), rows, name is not None
        self.name = name_of(function) if name is None else str(name)
        self.arrays = {} if rows is None else _columns(rows)
        self.n = 0 if rows is None else len(self.arrays["0"])
        self.arrays |= _whole(data)
        if rows is not None and (rows.gradient or rows.hessian) and "numpy" not in self.backends:
            raise InputError(f"{self.backends[0]} differentiates the rows itself. Give Rows no derivatives.")

    def checked(self, constants: Constants | None) -> Self:
        """Return this model, once it has been seen to work."""
        evaluate = Evaluator(self, 4 if matrix_fits(self.d) else 1)
        z, directions = probe_points(self.d)
        f, g = evaluate(z)
        if not np.isfinite(f).any() and (fault := self.fault_at(z[0])).in_data:
            raise InputError(fault.message(self.name, "at every point", ""))
        check_gradient(evaluate, z, directions, f, g)
        warn_of_flat_coordinates(evaluate, z, g)
        self.rounded_data = name_rounded_data(self.name, self.arrays_in_use(), self.variables)
        self.seen_finite = bool(np.isfinite(f).all())
        if constants is not None:
            self._smoothness = checked_smoothness(constants, evaluate)
        return self

    def arrays_in_use(self) -> list[np.ndarray]:
        """Return the arrays that its density reads, as far as its framework shows them."""
        return [*self.arrays.values()]

    @property
    def variables(self) -> dict[str, Any]:
        """These are the user's variables, among which are their own names for those arrays."""
        return variables_of(self.function)

    @property
    def named_data(self) -> list[tuple[str, Any]]:
        of_rows = variables_of(self.rows.log_likelihood) if self.rows else {}
        columns = ((f"rows.data[{i}]", column) for i, column in enumerate(self.columns(self.arrays, None)))
        whole = ((f"data[{i}]", array) for i, array in enumerate(self.whole_data(self.arrays)))
        return [*of_rows.items(), *self.variables.items(), *columns, *whole]

    @property
    def smoothness(self) -> Smoothness | None:
        return self._smoothness

    @property
    def layout(self) -> Layout:
        return ArrayLayout({"z": np.ones(self.d, bool)})

    def coordinate_names(self) -> list[str]:
        return self.layout.names()

    def coordinate_sites(self) -> list[str]:
        layout = self.layout
        return [layout.sites[number] for number in layout.site_numbers]

    def at_each(self, function: Callable[..., Any], z: np.ndarray) -> list[np.ndarray]:
        """Call `function(xp, point)` on each row of z, in float64. It is for checks, not speed."""
        backend = find_backend(self.backends[0])
        with backend.context():
            compiled = backend.compile(lambda point: function(backend.xp, point))
            results = [[backend.get(x) for x in compiled(backend.put(point))] for point in z]
        return [np.array(part) for part in zip(*results, strict=True)]

    def columns(self, arrays: Arrays, rows: Array | None) -> list[Array]:
        """Return the data in the user's order, on these rows or on all."""
        data = [arrays[str(i)] for i in range(len(arrays)) if str(i) in arrays]
        return data if rows is None else [column[rows] for column in data]

    def whole_data(self, arrays: Arrays) -> list[Array]:
        return [arrays[f"{WHOLE}{i}"] for i in range(len(arrays)) if f"{WHOLE}{i}" in arrays]

    def shaped(self, what: str, value: Array, shape: tuple[int, ...]) -> Array:
        if shape == () and tuple(value.shape) == (1,):
            return value[0]
        if tuple(value.shape) != shape:
            remedy = "Return a term for each row, not their sum." if what.startswith("row") else ""
            raise InputError(
                f"The {what} of {self.name} has shape {tuple(value.shape)}, and must have shape {shape}. "
                f"{remedy if shape else 'Sum its terms.'}".rstrip()
            )
        return value


class Differentiated(Density):
    """This density is written for one point. Its framework maps it over many, and differentiates it."""

    def map(self, function: Callable[..., Array], *args: Array) -> Array:
        """Apply `function` along the first axis of each argument."""
        raise NotImplementedError

    def call(self, function: Callable[..., Any], z: Array, *data: Array) -> Array:
        """Call one of the user's functions, and return its result as an array of this framework."""
        raise NotImplementedError

    def parts(self, xp: Ops, arrays: Arrays, z: Array, rows: Array | None) -> tuple[Array, Array | None]:
        """Return the log prior at one point, and the log likelihood of each of `rows`, or of all."""
        prior = self.shaped("log density", self.call(self.function, z, *self.whole_data(arrays)), ())
        if self.rows is None:
            return prior, None
        data = self.columns(arrays, rows)
        terms = self.call(self.rows.log_likelihood, z, *data)
        return prior, self.shaped("rows' log likelihood", terms, (len(data[0]),))

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        def on_all_rows(point: Array) -> Array:
            prior, terms = self.parts(xp, arrays, point, None)
            return prior if terms is None else prior + terms.sum()

        def on_batch(particles: Array, rows: Array, weights: Array) -> Array:
            def at(point: Array) -> Array:
                prior, terms = self.parts(xp, arrays, point, rows)
                return prior * (weights.sum() / self.n) + (terms * weights).sum()

            return self.map(at, particles)

        if batch is None and math.prod(z.shape) == self.d:  # Mapping over one point would only cost time.
            log_p = on_all_rows(z.reshape(self.d))
        elif batch is None:
            log_p = self.map(on_all_rows, z.reshape(-1, self.d))
        else:
            batches = (part.reshape(-1, part.shape[-1]) for part in batch)
            log_p = self.map(on_batch, z.reshape(-1, *z.shape[-2:]), *batches)
        log_p = log_p.reshape(z.shape[:-1])
        if self.seen_finite and not matrix_fits(self.d):
            return -log_p  # the test below needs log p itself, whose long sums can cost several gradients
        # Zero, unless log p is not finite. Then the gradient is NaN too, which log(z) for z < 0 would hide.
        return 0 * xp.stop(log_p) * z[..., 0] - log_p

    def sites_at(self, xp: Ops, arrays: Arrays, z: Array) -> list[Site]:
        """Return the parts of the log density at one point, for an examiner."""
        prior, terms = self.parts(xp, arrays, z, None)
        return (
            [Site("the model", prior)]
            if terms is None
            else [Site("the prior", prior), Site("the likelihood", terms)]
        )

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return -self.map(lambda point: self.parts(xp, arrays, point, None)[1], z)

    @cached_property
    def has_hessian(self) -> bool:  # type: ignore[override]
        backend = find_backend(self.backends[0])

        def trial(arrays: Arrays, z: Array) -> Array:
            if matrix_fits(self.d, OPTIONAL_AND_SLOW):
                return self.hessian_on(backend, arrays, z, None)
            return self.linearised_gradient_on(backend, arrays, z, z, None)

        with backend.context():
            hessian = backend.compile(trial)
            try:
                hessian(backend.put(self.arrays), backend.put(np.full((2, 1, self.d), 0.1)))
            except (InputError, RuntimeError, TypeError, ValueError):
                return False
        return True


def name_of(function: Callable[..., Any]) -> str:
    function = inspect.unwrap(function)
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return "density" if name == "<lambda>" else name


def _whole(data: Sequence[Any]) -> Arrays:
    with suppress(ValueError, TypeError):
        arrays = [in_numpy(array) for array in data]
        if isinstance(data, tuple | list) and all(array.dtype.kind in "biuf" for array in arrays):
            return {f"{WHOLE}{i}": array for i, array in enumerate(arrays)}
    raise InputError("data must be a tuple of arrays of numbers, such as (X, y).")


def _columns(rows: Rows) -> Arrays:
    if not isinstance(rows, Rows) or not callable(rows.log_likelihood):
        raise InputError("rows must be Rows(data, log_likelihood), with a function as log_likelihood.")
    data = rows.data if isinstance(rows.data, tuple) else (rows.data,)
    try:
        arrays = [np.asarray(x.detach().cpu() if hasattr(x, "detach") else x) for x in data]
    except ValueError:
        arrays = []
    if not arrays or any(x.dtype.kind not in "biuf" or not x.ndim for x in arrays):
        raise InputError("The data of Rows must be a dense array of numbers, or a tuple of such arrays.")
    lengths = [len(x) for x in arrays]
    if len(set(lengths)) > 1 or not lengths[0]:
        raise InputError(f"The arrays of Rows must have the same number of rows, at least 1, not {lengths}.")
    return {str(i): x for i, x in enumerate(arrays)}
