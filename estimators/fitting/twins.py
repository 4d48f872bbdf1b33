"""Do two models state the same posterior? Each has its own transforms, so sites meet on their own scales."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError
from gradnoise.datasets.messages import first_few

from ..models.adapters.programs import Program
from ..models.constrained import Constrained, Sites, by_coordinates
from ..models.model import Model
from ..variational.bases import GAUSSIAN
from ..variational.families import DIAGONAL
from .optimum import optimum

POINTS = 32  # of each kind
WIDENING = 2.0  # A mean-field fit is narrower than the posterior.
SPREADS = (0.1, 1.0, 3.0)  # of the points that try the supports, on the unconstrained scale
MOST_MOVES = 32  # If there are more sites, they are moved in groups.


class Tolerance(NamedTuple):
    """Rounding may explain so many `nats`, and ten times what moving a point by `jitter` of itself does."""

    nats: float
    jitter: float


EXACT, ROUNDED = Tolerance(1e-6, 1e-11), Tolerance(1e-4, 1e-7)  # for data in float64, and in float32


class Agreement(NamedTuple):
    """After a constant was taken off, the log densities were within so many `nats` at so many `points`."""

    points: int
    nats: float


class DifferentPosteriors(InputError):
    """Two models that should be twins are not."""


def check_twins(models: Mapping[str, Model]) -> Agreement:
    """Hold each model against the first, and raise `DifferentPosteriors` if one differs. Keys are labels."""
    first, *others = (_Twin(label, model) for label, model in models.items())
    pairs = [pair for other in others for pair in (_Pair(first, other), _Pair(other, first))]
    with np.errstate(all="ignore"):
        for pair in pairs:
            pair.check_supports()
        # Either model may have mass where the other has none, so each gives its own points.
        found = [pair.check_densities(pair.first.points) for pair in pairs]
    return Agreement(min(each.points for each in found), max(each.nats for each in found))


@dataclass
class _Twin:
    """What is worked out for a model is shared by all the pairs that it is in."""

    label: str
    model: Model

    @cached_property
    def constrained(self) -> Constrained:
        return Constrained(self.model)

    @cached_property
    def points(self) -> np.ndarray:
        """These lie around its posterior, of which a rough fit will do."""
        q = optimum(self.model, GAUSSIAN, DIAGONAL, rounds=4, slack=1.0, draws=64).point
        return q.sample(WIDENING * np.random.default_rng(0).standard_normal((POINTS, self.model.d)))


class _Pair:
    """The second model is tried at the first one's points."""

    def __init__(self, first: _Twin, second: _Twin) -> None:
        self.first, self.labels = first, (first.label, second.label)
        model, other = first.model, second.model
        self.tolerance = ROUNDED if model.rounded_data or other.rounded_data else EXACT
        self.caveat = ""
        self._match_params(model, other)
        if model.has_named_sites and other.has_named_sites:
            self.sides = first.constrained, second.constrained
            self._match_sites()
            return
        if model.d != other.d:
            raise self.error(f"The first has {model.d:,} dimensions, and the second has {other.d:,}.")
        self.sides = by_coordinates(model, other)
        self.caveat = (
            f"{(second if model.has_named_sites else first).label} does not name its transforms, so the two "
            "were compared on the unconstrained scale, where they must have the same coordinates."
        )

    def error(self, reason: str) -> DifferentPosteriors:
        opening = "{} and {} do not state the same posterior.".format(*self.labels)
        return DifferentPosteriors(f"{opening} {reason} {self.caveat}".rstrip())

    def _match_params(self, *models: Model) -> None:
        """A `param` site is not part of z, so the models must learn the same ones, from the same values."""
        first, second = (
            {name: each.params[name] for name in each.param_sites.free} if isinstance(each, Program) else {}
            for each in models
        )
        remedy = "To compare them at one value, pin it with `params` where you wrap the model."
        for name in first:
            if name not in second:
                raise self.error(f"Only the first learns the param site `{name}`. {remedy}")
            own, other = (_numbers(each[name]) for each in (first, second))
            if own.shape != other.shape or not np.allclose(own, other, 1e-6):
                raise self.cannot_tell(f"The param site `{name}` starts at other values in each. {remedy}")

    def cannot_tell(self, reason: str) -> InputError:
        return InputError(
            "It cannot be told whether {} and {} state the same posterior. ".format(*self.labels) + reason
        )

    def _match_sites(self) -> None:
        first, second = (side.shapes for side in self.sides)
        lone = [
            [site for site in own if site not in other] for own, other in ((first, second), (second, first))
        ]
        if any(lone):
            said = [
                f"Only {label} has the site{'s' * (len(sites) > 1)} {_named(sites)}."
                for label, sites in zip(self.labels, lone, strict=True)
                if sites
            ]
            raise self.error(f"{' '.join(said)} Give both the same latent variables, under the same names.")
        for site in first:
            if [n for n in first[site] if n != 1] != [n for n in second[site] if n != 1]:
                raise self.error(
                    f"The site `{site}` has the shape {first[site]} in the first, and {second[site]} in the "
                    "second."
                )

    def check_supports(self) -> None:
        """Points far and near must be possible in the second model too."""
        (own, other), random = self.sides, np.random.default_rng(1)
        z = random.standard_normal((POINTS, own.model.d)) * random.choice(SPREADS, (POINTS, own.model.d))
        values = own.values(z)
        possible = np.isfinite(own.energies(z)) & ~own.locate(values).outside.any(1)
        self._refuse_outside(values, other.locate(values).outside & possible[:, None])

    def _refuse_outside(self, values: Sites, outside: np.ndarray) -> None:
        """`outside` says for each point which of its sites the second model cannot take."""
        if outside.any():
            point, site = np.argwhere(outside)[0]
            name = [*self.sides[1].shapes][site]
            raise self.error(
                f"The site `{name}` has other supports: {_shown({name: values[name][point]})} is possible in "
                f"{self.labels[0]}, and not in {self.labels[1]}."
            )

    def _gaps(self, z: np.ndarray, tolerance: Tolerance) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return both log densities at the first model's points, and how far rounding may move their gap."""
        first, second = self.sides
        moved = z + tolerance.jitter * (self.spreads + abs(z)) * np.random.default_rng(2).standard_normal(
            z.shape
        )
        both = np.concatenate([z, moved])
        values = first.values(both)
        located = second.locate(values)
        own, own_error = first.log_densities(both)
        self._refuse_outside(values, located.outside & np.isfinite(own)[:, None])
        other, other_error = second.log_densities(located.z)
        if (lost := np.isfinite(own) & located.exact & (other == -np.inf)).any():
            point = {site: x[lost.argmax()] for site, x in values.items()}
            raise self.error(f"At {_shown(point)}, only the first has a positive density.")
        densities = np.stack([own, np.where(located.exact, other, np.nan)]).reshape(2, 2, -1)
        noise = abs(densities[:, 0] - densities[:, 1]).sum(0)
        # One random move can happen to be along a contour, so no point is taken to be quieter than most.
        noise = np.maximum(noise, np.median(np.nan_to_num(noise)))
        slack = tolerance.nats + 10 * noise + 1e-13 * abs(densities[:, 0]).sum(0)
        slack += (own_error + other_error)[: len(z)]
        return densities[0, 0], densities[1, 0], slack

    def check_densities(self, z: np.ndarray) -> Agreement:
        self.spreads = np.minimum(z.std(0), 1)
        own, other, slack = self._gaps(z, self.tolerance)
        usable = np.isfinite(slack) & (slack < 0.1)
        if usable.sum() < POINTS // 4:
            raise self.cannot_tell(
                f"At {(~usable).sum()} of {POINTS} points a density is not finite, or is lost in rounding, "
                "or has a transform that cannot be undone, as that of a unit vector cannot."
                + " Keep the data in float64 to lessen the rounding."
                * (self.tolerance is ROUNDED)
            )
        z, gaps, slack = z[usable], (other - own)[usable], slack[usable]
        low, high = (gaps + slack).argmin(), (gaps - slack).argmax()
        if gaps[high] - slack[high] > gaps[low] + slack[low]:
            is_small = gaps[high] - gaps[low] < self._gaps(z, ROUNDED)[2][[low, high]].sum()
            hint = " A gap so small can come from a number that one of them holds in float32." * int(is_small)
            raise self.error(self._blame(z[low], z[high]) + hint)
        return Agreement(len(z), float(np.ptp(gaps)) / 2)

    def _blame(self, start: np.ndarray, end: np.ndarray) -> str:
        """Go from one point to the other a site at a time, and see where the two densities part."""
        first = self.sides[0]
        names = first.layout.sites
        groups = np.array_split(np.arange(len(names)), min(len(names), MOST_MOVES))
        moves = np.array([np.isin(first.layout.site_numbers, group) for group in groups])
        z = np.where(np.vstack([np.zeros(len(start), bool), moves.cumsum(0) > 0]), end, start)
        # A site's coordinates may move other sites' values too, so where possible the values are moved.
        ends, move = first.values(z[[0, -1]]), {names[i]: n for n, group in enumerate(groups) for i in group}
        by_value = first.locate({x: ends[x][(np.arange(len(z)) > move.get(x, 0)) * 1] for x in ends})
        own, other, slack = self._gaps(z := by_value.z if by_value.exact.all() else z, self.tolerance)
        parted = np.nan_to_num(abs(np.diff(other - own)))
        worst, values = int(parted.argmax()), first.values(z)
        blamed = [i for i in np.argsort(-parted) if i == worst or parted[i] > slack[i] + slack[i + 1]]
        sites, moving = [names[i] for each in blamed for i in groups[each]], [names[i] for i in groups[worst]]
        before, after = ({site: values[site][worst + i] for site in moving} for i in (0, 1))
        rest = {site: x[worst] for site, x in values.items() if site not in moving}
        changes = [density[worst + 1] - density[worst] for density in (own, other)]
        digits = max(math.ceil(math.log10(max(map(abs, changes)) / max(parted[worst], 1e-12) + 1)) + 2, 4)
        return (
            f"They differ in the site{'s' * (len(sites) > 1)} {_named(sites)}. From {_shown(before)} to "
            f"{_shown(after)}, the log density changes by {changes[0]:.{digits}g} in the first, and by "
            f"{changes[1]:.{digits}g} in the second." + f" That is at {_shown(rest)}." * bool(rest)
        )


def _numbers(value: Any) -> np.ndarray:
    """A network's weights are nested in dictionaries and lists."""
    if not isinstance(value, Mapping | list | tuple):
        return np.ravel(value)
    return np.concatenate([[], *map(_numbers, value.values() if isinstance(value, Mapping) else value)])


def _named(sites: list[str]) -> str:
    return ", ".join(first_few([f"`{site}`" for site in sites]))


def _shown(point: Sites) -> str:
    def value(x: np.ndarray) -> str:
        entries = [f"{entry:.6g}" for entry in x.ravel()[:9]]
        return f"[{', '.join(entries if x.size < 9 else [*entries[:3], '…'])}]" if x.ndim else entries[0]

    return ", ".join(first_few([f"{site} = {value(x)}" for site, x in point.items()]))
