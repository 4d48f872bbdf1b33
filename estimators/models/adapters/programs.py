"""What NumPyro and Pyro models share: latent sites laid end to end, and a plate's observations as rows."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError, unknown_name

from ...arrays import Array, Arrays, Ops
from ..evaluation import block_for
from ..layout import ArrayLayout, Layout
from .density import LARGEST_DIMENSION, Differentiated, name_of


class NoLatentSites(InputError):
    """The function samples nothing in this library."""


@dataclass
class Structure:
    """A model's sites and plates, as one run of it shows them."""

    latent: dict[str, tuple[int, ...]] = field(default_factory=dict)  # each site's unconstrained shape
    axes: dict[str, dict[str, int]] = field(default_factory=dict)  # each site's plates, with their axes
    plates: dict[str, tuple[int, int]] = field(default_factory=dict)  # rows in all, and in one run
    batch_axes: dict[str, int] = field(
        default_factory=dict
    )  # how many of a latent site's axes are not events
    counted: dict[str, np.ndarray] = field(default_factory=dict)  # each observed site's mask
    parameters: list[str] = field(default_factory=list)

    def unused(self, site: str) -> np.ndarray:
        """Which entries of a latent site the model discards.

        `obs_mask` makes the sites NAME_observed and NAME_unobserved, and takes each entry from one of them.
        """
        shape, twin = self.latent[site], site.removesuffix("_unobserved") + "_observed"
        if not site.endswith("_unobserved") or twin not in self.counted:
            return np.zeros(shape, bool)
        mask = self.counted[twin]
        try:
            return np.broadcast_to(mask[(..., *[None] * (len(shape) - self.batch_axes[site]))], shape)
        except ValueError:
            raise InputError(
                f"The obs_mask of the site {site.removesuffix('_unobserved')!r} has shape {mask.shape}, but "
                f"the site's batch has shape {shape[: self.batch_axes[site]]}. Put the site in a plate."
            ) from None


class Run(NamedTuple):
    """One run of a model at one z."""

    densities: Arrays  # each sample site's log density, scaled and masked
    log_jacobian: Array
    constrained: Arrays  # each latent site's value on its own support


class Program(Differentiated):
    """`sites` says where in z each latent site lies, before its transform to the site's support.

    `function`, `args` and `kwargs` are as they were given. The snippets of `advise` read them.
    """

    library: str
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
        self.frozen = tuple(structure.parameters)
        ends = np.cumsum([0, *(used.sum() for used in self.used.values())]).tolist()
        if not ends[-1]:
            raise NoLatentSites(
                f"{self.name} has no latent {self.library} site, so there is nothing to infer."
            )
        if ends[-1] > LARGEST_DIMENSION:
            raise InputError(f"{self.name} has {ends[-1]:,} dimensions. The limit is {LARGEST_DIMENSION:,}.")
        super().__init__(model, ends[-1], None, name)
        self.sites = {site: slice(*ends[i : i + 2]) for i, site in enumerate(self.shapes)}
        self.plate = self._choose_plate(structure, plate)
        self.row_axes: dict[str, int] = {}
        if self.plate is not None:
            self.n, self.least_batch = structure.plates[self.plate]
            self.row_axes = self._observations(structure, self.plate)

    def read_structure(self) -> Structure:
        """Run the model once, at z = 0."""
        raise NotImplementedError

    def log_joint(self, values: Arrays, indices: Array | None) -> Run:
        """One run, with `indices` as the plate's."""
        raise NotImplementedError

    def library_log_density(self, constrained: Arrays, indices: Array | None) -> Array:
        """The model's term in the library's own ELBO, by the library's own code."""
        raise NotImplementedError

    def takes_particles_together(self) -> bool:
        """Whether its library's own ELBO can evaluate many particles in one run."""
        return True

    @property
    def layout(self) -> Layout:
        return ArrayLayout(self.used)

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        shapes: dict[str, tuple[int, ...]] = {}

        def all_points(xp: Ops, points: Array) -> tuple[Array]:
            def one_point(point: Array) -> Array:
                rows = xp.constant(np.arange(self.least_batch)) if self.least_batch < self.n else None
                values = self.log_joint(self.unpack(xp, point), rows).constrained
                shapes.update({site: tuple(value.shape) for site, value in values.items()})
                return xp.concatenate([value.reshape(-1) for value in values.values()])

            return (self.map(one_point, points),)

        size = min(block_for(self, len(z)), 1024)
        blocks = self.at_each(all_points, np.resize(z, (math.ceil(len(z) / size), size, self.d)))[0]
        ends = np.cumsum([*map(math.prod, shapes.values())])
        parts = np.split(blocks.reshape(-1, ends[-1])[: len(z)], ends[:-1], axis=1)
        return {site: part.reshape(-1, *shapes[site]) for site, part in zip(shapes, parts, strict=True)}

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
            sites, log_jacobian, _ = self.log_joint(values, indices)
            prior = log_jacobian + sum(sites[site].sum() for site in sites if site not in self.row_axes)
            terms = [_along(sites[site], axis) for site, axis in self.row_axes.items()]
            return prior, sum(terms) * (size / self.n) if terms else None  # undoing the plate's own weight

        if self.plate is None:
            return one_run(None)
        if size == self.n:
            prior, terms = one_run(None)
            return prior, terms if rows is None else terms[rows]
        # The model takes its own number of rows at a time, so the last run is filled up with repeats.
        count = self.n if rows is None else len(rows)
        places = xp.constant(np.resize(np.arange(count), (-(-count // size), size)))

        def joined(indices: Array) -> Array:
            prior, terms = one_run(indices)
            return xp.concatenate([prior.reshape(1), terms])

        runs = self.map(joined, places if rows is None else rows[places])
        return runs[0, 0], runs[:, 1:].reshape(-1)[:count]

    def forget_rows(self) -> None:
        """Treat the model as one density, in which every plate has the weight that its library gives it."""
        self.plate, self.row_axes, self.n, self.least_batch = None, {}, 0, 1

    def discrete_site_error(self, site: str) -> InputError:
        return InputError(
            f"The latent site {site!r} of {self.name} is discrete, and q has only continuous coordinates. "
            "If it is data, pass its values. Otherwise sum it out, as MixtureSameFamily does."
        )

    def no_bijection_error(self, site: str, support: object) -> InputError:
        return InputError(
            f"{self.library} has no bijection from the reals to {support}, the support of the latent site "
            f"{site!r} of {self.name}. Reparameterize that site."
        )

    def not_finite_error(self, site: str) -> InputError:
        return InputError(
            f"The log density of the site {site!r} of {self.name} is not finite at z = 0. "
            "Look for NaN, or for data outside its distribution's support."
        )

    def _choose_plate(self, structure: Structure, plate: str | None) -> str | None:
        subsampled = [name for name, (n, size) in structure.plates.items() if size < n]
        if plate is not None and plate not in structure.plates:
            if not structure.plates:
                raise InputError(f"{self.name} has no plates, so {plate!r} cannot give its rows.")
            raise unknown_name("plate", plate, structure.plates)
        plate = plate or next(iter(subsampled), None)
        if others := [name for name in subsampled if name != plate]:
            raise InputError(
                f"Only one plate can be subsampled, and {self.name} would subsample both {plate!r} "
                f"and {others[0]!r}. Remove the subsample_size of one."
            )
        return plate

    def _observations(self, structure: Structure, plate: str) -> dict[str, int]:
        inside = {site: axes[plate] for site, axes in structure.axes.items() if plate in axes}
        local = [site for site in inside if site in structure.latent]
        if local and self.least_batch < self.n:
            raise InputError(
                f"The latent site {local[0]!r} of {self.name} lies in the subsampled plate {plate!r}, "
                "so each batch would have other coordinates. Remove the plate's subsample_size."
            )
        if len(local) == len(inside):
            raise InputError(
                f"The plate {plate!r} of {self.name} has no observed site in a `with` block to give rows. "
                "Put the observations in `with plate(...) as rows:`, or do not subsample this plate."
            )
        return {site: axis for site, axis in inside.items() if site not in local}


def _along(x: Array, axis: int) -> Array:
    """The sum over every axis but this one, which counts from the end as a plate's does."""
    return x.reshape(-1, x.shape[axis], math.prod(x.shape[axis:][1:])).sum((0, 2))
