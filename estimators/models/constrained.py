"""A model's density on the constrained scale, where it does not depend on a library's choice of transform.

Not every library can leave out its log-Jacobian, and they differ in what they take as the volume on a simplex
or on correlation matrices. So it is found by finite differences, in one way for all.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError

from .evaluation import Evaluator
from .layout import ArrayLayout, Layout, joined, split
from .model import Model

Sites = dict[str, np.ndarray]  # each with the points along its first axis
STEP = 1e-3  # of a five-point difference, whose error is then about 1e-12
STENCIL = {-2: 1 / 12, -1: -8 / 12, 1: 8 / 12, 2: -1 / 12}
MOST_COUPLED = 500  # coordinates whose transforms are not entry by entry
SIGN_TRIALS = 24
NUMBERS_AT_ONCE = 2**23


class Located(NamedTuple):
    """These are the unconstrained points that stand for some given values."""

    z: np.ndarray
    outside: np.ndarray  # (points, sites): whether the value is beyond the site's support
    exact: np.ndarray  # (points,): whether z gives all the values back, to within rounding


class Constrained:
    def __init__(self, model: Model) -> None:
        self.model, self.layout, self.energies = model, model.layout, Evaluator(model, 8).energies
        self.shapes = {site: x.shape[1:] for site, x in self.values(np.full((1, model.d), 0.1)).items()}

    def values(self, z: np.ndarray) -> Sites:
        return self.model.constrain(z)

    def unconstrain(self, values: Sites) -> np.ndarray:
        return self.model.unconstrain(values)

    def locate(self, values: Sites) -> Located:
        """A site that depends on one that is outside its support is lost too, so only the first is named."""
        given = {site: values[site].reshape(-1, *shape) for site, shape in self.shapes.items()}
        z = self.unconstrain(given)
        # Stan gives no coordinate if one value is impossible. That site is the one whose value alone is.
        outside = self._outside(given, self.values(np.nan_to_num(z, nan=0.1, posinf=50, neginf=-50)))
        for point in np.flatnonzero(np.isnan(z).all(1) & (len(self.shapes) > 1))[:, None]:
            usual = self.values(np.full((1, self.model.d), 0.1))
            tried = [usual := usual | {site: x[point]} for site, x in given.items()]
            stacked = {site: np.concatenate([each[site] for each in tried]) for site in given}
            outside[point] = np.arange(len(given)) == np.isnan(self.unconstrain(stacked)).any(1).argmax()
        back, wanted = joined(self.values(z)), joined(given)
        return Located(z, outside, np.isclose(back, wanted, 1e-9, 1e-14 * (wanted <= 0)).all(1))

    @staticmethod
    def _outside(given: Sites, back: Sites) -> np.ndarray:
        far = [~np.isclose(back[site], x, 1e-4, 1e-4) for site, x in given.items()]
        return np.stack([each.reshape(len(each), -1).any(1) for each in far], 1)

    def log_densities(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log density at each z by volume among its values, and the rounding in its Jacobian."""
        log_jacobians, errors = self.log_jacobians(z)
        return -self.energies(z) - log_jacobians, errors

    def _slopes(self, z: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Return the derivative of all the values at each z along each direction: (points, directions, ·)."""
        steps = STEP * np.array([*STENCIL])[:, None, None] * directions
        points = z[:, None, None] + steps
        values = joined(self.values(points.reshape(-1, z.shape[1]))).reshape(*points.shape[:3], -1)
        slopes = np.einsum("s,psdv->pdv", [*STENCIL.values()], values - values[:, :1]) / STEP
        # Where a transform jumps, as an angle does at π, a shorter difference gives another slope.
        gaps = abs(slopes - (values[:, 2] - values[:, 1]) / (2 * STEP))
        return np.where(gaps > 0.01 * abs(slopes).max(2, keepdims=True), np.nan, slopes)

    @cached_property
    def _coupling(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Mark the coordinates that are coupled, the values that they make, and the other values.

        A site is transformed entry by entry if it has a moving value for each coordinate, and each value
        moves as far whatever the signs of the coordinates' moves.
        """
        random, d = np.random.default_rng(0), self.model.d
        signs = np.vstack([np.ones(d), random.choice([-1.0, 1.0], (SIGN_TRIALS, d))])
        slopes = abs(self._slopes(random.uniform(-0.5, 0.5, (1, d)), signs)[0])
        moves, steady = slopes.any(0), np.isclose(slopes, slopes[0], 1e-6, 0).all(0)
        of_value = np.repeat([*self.shapes], [*map(math.prod, self.shapes.values())])
        coordinates, coupled = np.zeros(d, bool), np.zeros(len(moves), bool)
        for number, site in enumerate(self.layout.sites):
            own, values = self.layout.site_numbers == number, of_value == site
            if not steady[values].all() or moves[values].sum() != own.sum():
                coordinates, coupled = coordinates | own, coupled | values
        if coordinates.sum() > MOST_COUPLED:
            raise InputError(
                f"{self.model.name} has {coordinates.sum():,} coordinates whose transforms involve other "
                "coordinates, as in a simplex or under a parameter as multiplier. Models can be compared "
                f"with up to {MOST_COUPLED}, so compare smaller versions of them."
            )
        return coordinates, coupled, moves & ~coupled

    def log_jacobians(self, z: np.ndarray) -> np.ndarray:
        """Return a row of them and a row of their errors. One direction serves all the simple sites."""
        coordinates, coupled, simple = self._coupling
        directions = np.vstack([~coordinates, np.arange(z.shape[1]) == np.flatnonzero(coordinates)[:, None]])
        size, found = max(NUMBERS_AT_ONCE // (len(STENCIL) * directions.size), 1), []
        for start in range(0, len(z), size):
            slopes = self._slopes(z[start : start + size], directions.astype(float))
            factor = np.linalg.qr(slopes[:, 1:, coupled].swapaxes(1, 2), "r")
            stretches = np.hstack([slopes[:, 0, simple], np.diagonal(factor, axis1=1, axis2=2)])
            spacings = np.spacing(joined(self.values(z[start : start + size]))[:, simple])
            errors = 2 * abs(spacings / (STEP * slopes[:, 0, simple])).sum(1)
            found.append([np.log(abs(stretches)).sum(1), errors])
        return np.concatenate(found, 1)


class _Unconstrained(Constrained):
    """This takes a model's coordinates as its values, by site or else as one vector."""

    def __init__(self, model: Model, by_site: bool) -> None:
        layout = model.layout if by_site else ArrayLayout({"z": np.ones(model.d, bool)})
        self.order = np.argsort(layout.site_numbers, kind="stable")
        self.shapes = {site: (n,) * (n > 1) for site, n in _sizes(layout).items()}
        super().__init__(model)
        self.layout = layout

    def values(self, z: np.ndarray) -> Sites:
        return split(z[:, self.order], self.shapes)

    def unconstrain(self, values: Sites) -> np.ndarray:
        return joined(values)[:, self.order.argsort()]

    def log_jacobians(self, z: np.ndarray) -> np.ndarray:
        return np.zeros((2, len(z)))


def by_coordinates(first: Model, second: Model) -> tuple[Constrained, Constrained]:
    """Match two models' coordinates by their sites if those are alike, and otherwise by their order."""
    by_site = _sizes(first.layout) == _sizes(second.layout)
    return _Unconstrained(first, by_site), _Unconstrained(second, by_site)


def _sizes(layout: Layout) -> dict[str, int]:
    return dict(zip(layout.sites, np.bincount(layout.site_numbers).tolist(), strict=True))
