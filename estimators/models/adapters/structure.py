"""The sites and plates of a NumPyro or Pyro model, and the checks that they can be measured."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from gradnoise.datasets.errors import InputError, unknown_name

from ...arrays import Shape


@dataclass
class Structure:
    """A model's sites and plates, as one run of it shows them."""

    library: str
    model: str  # its name
    latent: dict[str, tuple[int, ...]] = field(default_factory=dict)  # each site's unconstrained shape
    axes: dict[str, dict[str, int]] = field(default_factory=dict)  # each site's plates, with their axes
    plates: dict[str, tuple[int, int]] = field(default_factory=dict)  # rows in all, and in one run
    batch_axes: dict[str, int] = field(default_factory=dict)  # a latent site's axes that are not events
    counted: dict[str, np.ndarray] = field(default_factory=dict)  # each observed site's mask
    fixed_rows: dict[str, tuple[int, int]] = field(default_factory=dict)  # a plate's rows, and those it uses
    has_deterministic_sites: bool = False
    fails_at_zero: bool = False  # whether an observation has no finite density at z = 0
    invalid: InputError | None = None  # what the library's own checks of arguments raised there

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

    def discrete_site_error(self, site: str) -> InputError:
        return InputError(
            f"The latent site {site!r} of {self.model} is discrete, and q has only continuous coordinates. "
            "If it is data, pass its values. Otherwise sum it out, as MixtureSameFamily does."
        )

    def no_bijection_error(self, site: str, support: object) -> InputError:
        return InputError(
            f"{self.library} has no bijection from the reals to {support}, the support of the latent site "
            f"{site!r} of {self.model}. Reparameterize that site."
        )

    def check_observations(
        self, site: str, values: Shape, distribution: Shape, event: Shape, plates: Collection[int]
    ) -> None:
        """Refuse observations that are counted several times by accident, as a column against a row is.

        `distribution` is the shape of one draw from the site, and `plates` has the axes of its plates. One
        value may stand for all the terms, and any values may be repeated along the model's own plates.
        """
        try:
            terms = np.broadcast_shapes(values, distribution)
        except ValueError:  # a distribution with its own rules for shapes
            return
        if math.prod(terms) <= math.prod(values) or math.prod(values) == 1:
            return
        declared = {axis - len(event) for axis in plates}
        own, other = ((1,) * len(terms) + shape for shape in (values, distribution))
        if any(own[axis] != other[axis] for axis in range(-len(terms), 0) if axis not in declared):
            raise InputError(
                f"The observations of the site {site!r} of {self.model} have shape {values}, and its "
                f"distribution has shape {distribution}. Together they would make {math.prod(terms):,} terms "
                f"from {math.prod(values):,} values. Give both the same shape, as with .squeeze()."
            )

    def choose_plate(self, plate: str | None) -> str | None:
        subsampled = [name for name, (n, size) in self.plates.items() if size < n]
        if plate is not None and plate not in self.plates:
            if not self.plates:
                raise InputError(f"{self.model} has no plates, so {plate!r} cannot give its rows.")
            raise unknown_name("plate", plate, self.plates)
        plate = plate or next(iter(subsampled), None)
        if others := [name for name in subsampled if name != plate]:
            raise InputError(
                f"Only one plate can be subsampled, and {self.model} would subsample both {plate!r} "
                f"and {others[0]!r}. Remove the subsample_size of one."
            )
        return plate

    def observations(self, plate: str) -> dict[str, int]:
        inside = {site: axes[plate] for site, axes in self.axes.items() if plate in axes}
        local = [site for site in inside if site in self.latent]
        n, batch = self.plates[plate]
        if local and batch < n:
            raise InputError(
                f"The latent site {local[0]!r} of {self.model} lies in the subsampled plate {plate!r}, "
                "so each batch would have other coordinates. Remove the plate's subsample_size."
            )
        if len(local) == len(inside):
            raise InputError(
                f"The plate {plate!r} of {self.model} has no observed site in a `with` block to give rows. "
                "Put the observations in `with plate(...) as rows:`, or do not subsample this plate."
            )
        return {site: axis for site, axis in inside.items() if site not in local}
