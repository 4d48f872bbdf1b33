"""What NumPyro and Pyro models share: latent sites laid end to end, and a plate's observations as rows."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Array, Arrays, Ops
from ..evaluation import block_for
from ..layout import ArrayLayout, Layout, joined, split
from .density import LARGEST_DIMENSION, MOST_DERIVED, Differentiated, name_of
from .param_sites import ParamSites
from .rounded_data import arguments_of, variables_of
from .structure import Structure


class NoLatentSites(InputError):
    """The function samples nothing in this library."""


class Run(NamedTuple):
    """One run of a model at one z."""

    densities: Arrays  # each sample site's log density, scaled and masked
    log_jacobian: Array
    constrained: Arrays  # each latent site's value on its own support
    messages: list[Any]  # the library's own record of each site
    deterministic: Arrays


class Program(Differentiated):
    """`sites` says where in z each latent site lies, before its transform to the site's support.

    `function`, `args` and `kwargs` are as they were given. The snippets of `advise` read them.
    """

    has_named_sites = True
    library: str
    why_particles_are_in_turn: str  # what to tell a user whose model's particles cannot be taken together
    most_particles_in_turn: float = math.inf
    param_sites: ParamSites
    plate: str | None

    def __init__(
        self,
        model: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        plate: str | None,
        name: str | None,
    ) -> None:
        if not (callable(model) and isinstance(args, tuple | list) and isinstance(kwargs, Mapping | None)):
            raise InputError(
                f"Give the model function, its arguments as a tuple and its keywords as a dictionary: "
                f"from_{self.library.lower()}(model, (X, y), {{'scale': 1.0}})."
            )
        self.args, self.kwargs = tuple(args), dict(kwargs or {})
        self.run, self.name = partial(model, *self.args, **self.kwargs), name or name_of(model)
        structure = self.read_structure()
        self.structure, self.shapes = structure, structure.latent
        self.used = {site: ~structure.unused(site) for site in self.shapes}
        self.param_sites.check_names(self.name)
        self.remarks = tuple(
            f"The plate {name!r} has a fixed subsample, so {size - used:,} of its {size:,} rows are unused"
            for name, (size, used) in structure.fixed_rows.items()
            if used < size
        )
        ends = np.cumsum([0, *(used.sum() for used in self.used.values())]).tolist()
        if not ends[-1]:
            raise NoLatentSites(
                f"{self.name} has no latent {self.library} site, so there is nothing to infer."
            )
        if ends[-1] > LARGEST_DIMENSION:
            raise InputError(f"{self.name} has {ends[-1]:,} dimensions. The limit is {LARGEST_DIMENSION:,}.")
        super().__init__(model, ends[-1], None, name)
        self.sites = {site: slice(*ends[i : i + 2]) for i, site in enumerate(self.shapes)}
        self.plate = structure.choose_plate(plate)
        self.row_axes: dict[str, int] = {}
        if self.plate is not None:
            self.n, self.least_batch = structure.plates[self.plate]
            self.row_axes = structure.observations(self.plate)

    def read_structure(self) -> Structure:
        """Run the model once, at z = 0."""
        raise NotImplementedError

    def log_joint(self, values: Arrays, indices: Array | None, parameters: Array | None) -> Run:
        """One run, with `indices` as the plate's, and `parameters` for the free `param` sites."""
        raise NotImplementedError

    def library_log_density(self, constrained: Arrays, indices: Array | None) -> Array:
        """The model's term in the library's own ELBO, by the library's own code."""
        raise NotImplementedError

    def free_values(self, constrained: Arrays, indices: Array | None) -> Arrays:
        """Undo each latent site's transform, in a run of the model at these values."""
        raise NotImplementedError

    def takes_particles_together(self, particles: int) -> bool:
        """Whether its library's own ELBO can evaluate so many particles in one run."""
        raise NotImplementedError

    def svi_refusal(self) -> str | None:
        """Say why the library's own SVI is not safe even to try on this model, or return None."""
        return None

    def precisions_to_try(self, dtype: str) -> list[str]:
        """Return the dtypes in which a script for the library might run, with the best first."""
        raise NotImplementedError

    def library_state_restored(self, as_new_process: bool) -> AbstractContextManager[None]:
        """Return a context in which a script may change the library's global settings."""
        raise NotImplementedError

    def guided_log_densities(
        self, script: dict[str, Any], finish_script: Callable[[], None], points: np.ndarray
    ) -> np.ndarray:
        """Return the library's ELBO plus log q when its guide draws each point, on the `first_rows`.

        `script` has a script's variables `model`, `args` and `kwargs`. Finishing it adds and trains `guide`.
        """
        raise NotImplementedError

    def batch_log_density(self, xp: Ops, z: Array) -> Array:
        """Return our log density at z as the library's SVI estimates it, on the `first_rows`."""
        learned = {"parameters": self.parameters_on(xp)}
        prior, terms = self.parts(xp, learned, z, self.first_rows(xp.constant))
        return prior if terms is None else prior + self.n * terms.mean()

    def first_rows(self, as_array: Callable[[np.ndarray], Array]) -> Array | None:
        """Return the indices of one batch if the model subsamples, and otherwise None."""
        return as_array(np.arange(self.least_batch)) if self.least_batch < self.n else None

    def in_runs(self, count: int) -> np.ndarray:
        """Split the numbers below `count` into runs of the model's own size. Repeats fill up the last."""
        return np.resize(np.arange(count), (-(-count // self.least_batch), self.least_batch))

    def check_is_deterministic(self) -> None:
        """Refuse a model that draws random numbers, if trying it twice would not show that."""

    @property
    def layout(self) -> Layout:
        return ArrayLayout(self.used)

    @property
    def variables(self) -> dict[str, Any]:
        return variables_of(self.function, self.args, self.kwargs)

    @property
    def free_parameters(self) -> np.ndarray | None:
        if "parameters" in self.arrays or not self.param_sites.free:
            return self.arrays.get("parameters")
        return values if len(values := self.param_sites.unconstrained()) else None

    def with_parameters(self, values: np.ndarray) -> Self:
        """The user's constants were for other values, and do not carry over."""
        other = copy.copy(self)
        other.arrays, other._smoothness = {"parameters": values}, None
        return other

    @property
    def params(self) -> dict[str, Any]:
        return self.param_sites.in_numpy(self.arrays.get("parameters"))

    def parameters_on(self, xp: Ops) -> Array | None:
        """Return the learned values of the free `param` sites in this framework, if there are any."""
        return xp.constant(self.arrays["parameters"]) if self.arrays else None

    def draws_by_site(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return self.constrain(z, self._deterministic_sites(z[:1], MOST_DERIVED // len(z)))

    def _deterministic_sites(self, z: np.ndarray, room: int) -> list[str]:
        """List those that fit in so many numbers, and that do not depend on which rows are in a batch."""
        if not self.structure.has_deterministic_sites:
            return []
        names: list[str] = []

        def on_two_batches(xp: Ops, point: Array) -> list[Array]:
            first, values = self.first_rows(xp.constant), self.unpack(xp, point)
            batches = [first] if first is None else [first, self.n - 1 - first]
            runs = [self.log_joint(values, rows, self.parameters_on(xp)).deterministic for rows in batches]
            names[:] = runs[0]
            return [xp.stack([run[name] for run in runs]) for name in names]

        found, kept = [each[0] for each in self.at_each(on_two_batches, z)], []
        for name, values in sorted(zip(names, found, strict=True), key=lambda pair: pair[1].size):
            if np.array_equal(values[0], values[-1], equal_nan=True) and (room := room - values[0].size) >= 0:
                kept.append(name)
        return [name for name in names if name in kept]

    def constrain(self, z: np.ndarray, derived: Sequence[str] = ()) -> dict[str, np.ndarray]:
        """The deterministic sites that are named in `derived` come after the latent ones."""
        shapes: dict[str, tuple[int, ...]] = {}

        def all_points(xp: Ops, points: Array) -> tuple[Array]:
            def one_point(point: Array) -> Array:
                rows = self.first_rows(xp.constant)
                run = self.log_joint(self.unpack(xp, point), rows, self.parameters_on(xp))
                values = run.constrained | {name: run.deterministic[name] for name in derived}
                shapes.update({site: tuple(value.shape) for site, value in values.items()})
                return xp.concatenate([value.reshape(-1) for value in values.values()])

            return (self.map(one_point, points),)

        size = min(block_for(self, len(z)), 1024)
        blocks = self.at_each(all_points, np.resize(z, (math.ceil(len(z) / size), size, self.d)))[0]
        return split(blocks.reshape(-1, blocks.shape[-1])[: len(z)], shapes)

    def unconstrain(self, values: dict[str, np.ndarray]) -> np.ndarray:
        shapes = {site: x.shape[1:] for site, x in values.items()}

        def one_point(xp: Ops, flat: Array) -> tuple[Array]:
            free = self.free_values(split(flat, shapes), self.first_rows(xp.constant))
            return (xp.concatenate([free[site].reshape(-1) for site in self.used]),)

        return self.at_each(one_point, joined(values))[0][:, np.concatenate([*self.used.values()], axis=None)]

    def unpack(self, xp: Ops, z: Array) -> Arrays:
        """Each latent site's unconstrained value. Its unused entries are zero."""
        values = {}
        for site, used in self.used.items():
            free = z[self.sites[site]]
            if not used.all():
                places = np.where(used.ravel(), used.cumsum(), 0)
                free = xp.concatenate([xp.zeros_like(z[:1]), free])[xp.constant(places)]
            values[site] = free.reshape(self.shapes[site])
        return values

    def parts(self, xp: Ops, arrays: Arrays, z: Array, rows: Array | None) -> tuple[Array, Array | None]:
        values, size = self.unpack(xp, z), self.least_batch

        def one_run(indices: Array | None) -> tuple[Array, Array]:
            sites, log_jacobian, *_ = self.log_joint(values, indices, arrays.get("parameters"))
            prior = log_jacobian + sum(sites[site].sum() for site in sites if site not in self.row_axes)
            terms = [_along(sites[site], axis) for site, axis in self.row_axes.items()]
            return prior, sum(terms) * (size / self.n) if terms else None  # undoing the plate's own weight

        if self.plate is None:
            return one_run(None)
        if size == self.n:
            prior, terms = one_run(None)
            return prior, terms if rows is None else terms[rows]
        count = self.n if rows is None else len(rows)
        places = xp.constant(self.in_runs(count))

        def in_one(indices: Array) -> Array:
            prior, terms = one_run(indices)
            return xp.concatenate([prior.reshape(1), terms])

        runs = self.map(in_one, places if rows is None else rows[places])
        return runs[0, 0], runs[:, 1:].reshape(-1)[:count]

    @property
    def named_data(self) -> list[tuple[str, Any]]:
        return [*arguments_of(self.function, self.args, self.kwargs).items(), *self.variables.items()]

    def forget_rows(self) -> None:
        """Treat the model as one density, in which every plate has the weight that its library gives it."""
        self.plate, self.row_axes, self.n, self.least_batch = None, {}, 0, 1


def _along(x: Array, axis: int) -> Array:
    """The sum over every axis but this one, which counts from the end as a plate's does."""
    return x.reshape(-1, x.shape[axis], math.prod(x.shape[axis:][1:])).sum((0, 2))
