"""A Stan program, through BridgeStan. Stan evaluates it, one point at a time, on its unconstrained scale."""

from collections import defaultdict
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Arrays, Shape
from ...batches import Batch
from ...memory_budget import OPTIONAL_AND_SLOW, matrix_fits
from ..faults.finding import Fault
from ..layout import Layout
from .density import MOST_DERIVED
from .pointwise import Pointwise


class StanDensity(Pointwise):
    undefined = RuntimeError
    needs_float64 = "is computed by Stan in float64"

    def __init__(self, stan: Any, name: str | None) -> None:
        if not hasattr(stan, "log_density_gradient"):
            raise InputError(
                f"from_stan needs a bridgestan.StanModel, not a {type(stan).__name__}. Make one with "
                'bridgestan.StanModel("model.stan", data), from the extra gradnoise[stan].'
            )
        if not stan.param_unc_num():
            raise InputError(
                f"The Stan program {stan.name()} has no parameters, so there is nothing to infer."
            )
        self.stan = stan
        super().__init__(stan.param_unc_num(), name, stan.name().removesuffix("_model"))
        self.drops_constants = _drops_constants(stan)
        if self.drops_constants:
            self.remarks = ("This build of the program drops constants, so its ELBO is off by a constant",)

    def __getstate__(self) -> dict[str, Any]:
        """A loaded library cannot be pickled, so another process loads it again."""
        return vars(self) | {"stan": (type(self.stan), self.stan.lib_path, self.stan.data, self.stan.seed)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, library, data, seed = state["stan"]
        vars(self).update(state, stan=kind(library, data or None, seed=seed, warn=False))

    @property
    def layout(self) -> Layout:
        return Layout(self._names, [_site_and_index(name)[0] for name in self._names])

    @cached_property
    def _names(self) -> list[str]:
        """Stan lists its names with the first index changing fastest, which is not the order of z.

        There an array comes element by element, and only a matrix comes by columns. The names do not say
        whether the last two indices are a matrix's, so the site's second coordinate is moved to find out.
        """
        names: list[str] = []
        for site, group in groupby(self.stan.param_unc_names(), lambda name: _site_and_index(name)[0]):
            own = {_site_and_index(name)[1]: name for name in group}
            order = sorted(own)
            if len(order) > 1 and (rank := len(order[0])) > 1:
                z = np.full((2, self.d), 0.1)
                z[1, len(names) + 1] = 0.3
                before, after = self.constrain(z)[site]
                if np.argwhere(before != after)[:, rank - 2].any():
                    order.sort(key=lambda index: (*index[:-2], index[-1], index[-2]))
            names += map(own.__getitem__, order)
        return names

    def entry_name(self, site: str, index: Shape) -> str:
        return ".".join([site, *(str(i + 1) for i in index)])

    @property
    def engines(self) -> list[str]:
        """stanli is an interpreter, whose time says nothing about that of a compiled program."""
        return ["stanli" if self.stan.model_info().startswith("stanli") else "stan"]

    def log_density(self, point: np.ndarray) -> float:
        return self.stan.log_density(point, propto=self.drops_constants)

    def log_density_and_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        return self.stan.log_density_gradient(point)

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return -self.for_each(lambda point: self.stan.log_density_hessian(point)[2], z, (self.d,) * 2).mean(1)

    @cached_property
    def has_hessian(self) -> bool:  # type: ignore[override]
        """Not every build of a program has second derivatives."""
        point = np.full((1, 1, self.d), 0.1)
        return matrix_fits(self.d, OPTIONAL_AND_SLOW) and bool(
            np.isfinite(self.hessian({}, point, None)).all()
        )

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return self._by_site(z, transformed=False)

    def draws_by_site(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return self._by_site(z, transformed=len(z) * self.stan.param_num(include_tp=True) <= MOST_DERIVED)

    def _by_site(self, z: np.ndarray, transformed: bool) -> dict[str, np.ndarray]:
        size = self.stan.param_num(include_tp=transformed)
        flat = self.for_each(
            lambda point: self.stan.param_constrain(point, include_tp=transformed), z, (size,)
        )
        return {site: flat[:, places] for site, places in self._places(transformed).items()}

    def unconstrain(self, values: dict[str, np.ndarray]) -> np.ndarray:
        flat = np.empty((len(next(iter(values.values()))), self.stan.param_num()))
        for site, places in self._places(False).items():
            flat[:, places] = values[site]
        return self.for_each(self.stan.param_unconstrain, flat, (self.d,))

    def _places(self, transformed: bool) -> dict[str, np.ndarray]:
        """Stan lays an array out by columns, so each entry's place is found from the indices in its name."""
        entries: dict[str, dict[Shape, int]] = defaultdict(dict)
        for column, name in enumerate(self.stan.param_names(include_tp=transformed)):
            site, index = _site_and_index(name)
            entries[site][index] = column
        sites = {}
        for site, columns in entries.items():
            sites[site] = np.empty([max(axis) + 1 for axis in zip(*columns, strict=True)], int)
            for index, column in columns.items():
                sites[site][index] = column
        return sites

    def fault_at(self, z: np.ndarray) -> Fault:
        try:
            log_density, _ = self.stan.log_density_gradient(np.array(z, float))
        except RuntimeError as error:
            said = " ".join(str(error).split()).rpartition("exception: ")[2].removeprefix("Exception: ")
            remedy = "Declare each parameter with the bounds that its uses need."
            return Fault("the density", f"Stan says: {said.rstrip('.!')}.", remedy)
        if np.isfinite(log_density):
            return Fault("the gradient", "The density is finite.")
        return Fault("the density")


def _drops_constants(stan: Any) -> bool:
    """An ELBO on the usual scale needs the constants of the sampling statements, which stanli cannot keep."""
    try:
        stan.log_density(np.zeros(stan.param_unc_num()), propto=False)
    except RuntimeError as error:
        return "propto" in str(error)
    return False


def _site_and_index(name: str) -> tuple[str, Shape]:
    """A part of a tuple or of a complex number is a site of its own."""
    site, *indices = name.split(".")
    return (site, tuple(int(i) - 1 for i in indices)) if all(map(str.isdecimal, indices)) else (name, ())
