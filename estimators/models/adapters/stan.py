"""A Stan program, through BridgeStan. Stan evaluates it, one point at a time, on its unconstrained scale."""

import contextlib
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError

from ...arrays import Arrays, Ops, Shape
from ...batches import Batch
from ...memory_budget import OPTIONAL_AND_SLOW, matrix_fits
from ..faults.finding import Fault
from ..layout import Layout
from .density import MOST_DERIVED, Density


class StanDensity(Density):
    """Stan raises an error where its density is undefined. Here that gives NaN, as in any other model."""

    backends = ("numpy",)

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
        super().__init__(_no_function, stan.param_unc_num(), None, name)
        self.name = name or stan.name().removesuffix("_model")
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
        names = self.stan.param_unc_names()
        return Layout(names, [name.partition(".")[0] for name in names])

    def entry_name(self, site: str, index: Shape) -> str:
        return ".".join([site, *(str(i + 1) for i in index)])

    @property
    def width(self) -> int:
        return self.d

    def energy(self, xp: Ops, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return -_at_each(lambda point: self.stan.log_density(point, propto=self.drops_constants), z, ())

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        def gradient(point: np.ndarray) -> np.ndarray:
            log_density, slope = self.stan.log_density_gradient(point)
            return slope + 0 * log_density

        return -_at_each(gradient, z, (self.d,))

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        return -_at_each(lambda point: self.stan.log_density_hessian(point)[2], z, (self.d, self.d)).mean(1)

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
        """Stan lays an array out by columns, so each entry is placed by the indices in its name."""
        names = self.stan.param_names(include_tp=transformed)
        flat = _at_each(
            lambda point: self.stan.param_constrain(point, include_tp=transformed), z, (len(names),)
        )
        entries: dict[str, dict[Shape, int]] = defaultdict(dict)
        for column, name in enumerate(names):
            site, *indices = name.split(".")
            if not all(map(str.isdecimal, indices)):  # a part of a tuple or of a complex number
                site, indices = name, []
            entries[site][tuple(int(i) - 1 for i in indices)] = column
        sites = {}
        for site, columns in entries.items():
            places = np.empty([max(axis) + 1 for axis in zip(*columns, strict=True)], int)
            for index, column in columns.items():
                places[index] = column
            sites[site] = flat[:, places]
        return sites

    def fault_at(self, z: np.ndarray) -> Fault:
        try:
            log_density, _ = self.stan.log_density_gradient(np.array(z, float))
        except RuntimeError as error:
            said = " ".join(str(error).split()).rpartition("exception: ")[2].removeprefix("Exception: ")
            remedy = "Declare each parameter with the bounds that its uses need."
            return Fault("the density", f"Stan says: {said.rstrip('.')}.", remedy)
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


def _no_function() -> None:
    """A Stan program has no Python function, and so none of the user's variables to look through."""


def _at_each(function: Callable[[np.ndarray], Any], z: np.ndarray, shape: Shape) -> np.ndarray:
    points = np.ascontiguousarray(z, float).reshape(-1, z.shape[-1])
    results = np.full((len(points), *shape), np.nan, z.dtype)
    for i, point in enumerate(points):
        with contextlib.suppress(RuntimeError):
            results[i] = function(point)
    return results.reshape((*z.shape[:-1], *shape))
