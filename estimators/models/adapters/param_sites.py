"""A model's `param` sites: values that are not random, and that SVI learns together with q."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, unknown_name

from ...arrays import Array


class ParamSites:
    """The sites of one model, which its first run discovers. Each library has a subclass.

    Those that the user has not pinned are free. A fit sees them as one vector, on the unconstrained scale
    that the library's own optimiser uses.
    """

    in_a_network = False  # whether any of them is a network's weight, which a script cannot set by name

    def __init__(self, pinned: Mapping[str, Any] | None) -> None:
        if not isinstance(pinned, Mapping | None):
            raise InputError('params is a dictionary of values by name, such as {"sigma": 1.0}.')
        self.pinned = dict(pinned or {})
        for name, value in self.pinned.items():
            if value is None or isinstance(value, str) or (isinstance(value, list) and not value):
                raise InputError(f"params must give {name!r} a number or an array, not {value!r}.")
        self.frozen: set[str] = set()  # those that the model itself keeps SVI from learning
        self.initial: dict[str, Any] = {}  # each site's constrained value before any fit

    @property
    def free(self) -> list[str]:
        return [name for name in self.initial if name not in self.pinned and name not in self.frozen]

    def unconstrained(self) -> np.ndarray:
        """Return the free sites' initial values as one vector."""
        raise NotImplementedError

    def constrained(self, vector: Array) -> dict[str, Any]:
        """Return the free sites' values by name, as a differentiable function of such a vector."""
        raise NotImplementedError

    def in_numpy(self, vector: np.ndarray | None) -> dict[str, Any]:
        """Return every site's value, with the free ones from `vector` if there is one."""
        raise NotImplementedError

    def check_names(self, model: str) -> None:
        """Refuse a name that may be misspelt. A guide's parameters may come along with all of the model's."""
        unknown = [name for name in self.pinned if name not in self.initial]
        if unknown and not self.initial:
            raise InputError(f"{model} has no param sites, so params cannot pin {unknown[0]!r}.")
        if unknown and self.free:
            raise unknown_name("param site", unknown[0], self.initial)


def wrong_shape_error(site: str, given: Any, wanted: Any) -> InputError:
    return InputError(f"params gives {site!r} the shape {given}, and that site has the shape {wanted}.")


def outside_constraint_error(site: str, constraint: object) -> InputError:
    return InputError(f"The value of the param site {site!r} is NaN, or breaks its constraint, {constraint}.")
