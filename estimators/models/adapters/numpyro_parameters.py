"""A NumPyro model's `param` sites. A site's value may be a tree of arrays, as a network's weights are."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from ...arrays import Array
from ...backends import find_backend
from .param_sites import ParamSites, outside_constraint_error, wrong_shape_error


class NumpyroParamSites(ParamSites):
    def __init__(self, pinned: Mapping[str, Any] | None) -> None:
        super().__init__(pinned)
        self.constraints: dict[str, Any] = {}

    def first_value(self, site: Any) -> Any:
        """Return the value that a site is pinned to, if any. A site that the model substitutes is frozen."""
        name = site["name"]
        if name not in self.pinned:
            if site["value"] is not None:
                self.frozen.add(name)
            return None
        given = self.pinned[name]
        given = _in_numpy(np.asarray(given) if isinstance(given, list) and np.isscalar(given[0]) else given)
        own = next(iter(site["args"]), None)
        if own is not None and (shapes := jax.tree.map(np.shape, given)) != jax.tree.map(np.shape, own):
            raise wrong_shape_error(name, shapes, jax.tree.map(np.shape, own))
        constraint = site["kwargs"].get("constraint", constraints.real)
        with jax.ensure_compile_time_eval(), suppress(jax.errors.ConcretizationTypeError):
            _check_constraint(name, given, constraint)  # before the model fails on it, where that can be told
        return given

    def record(self, found: dict[str, tuple[Any, Any]]) -> None:
        """Keep each site's value and constraint from the first run."""
        for name, (value, constraint) in found.items():
            self.initial[name] = _in_numpy(value)
            self.in_a_network |= not isinstance(self.initial[name], np.ndarray) and bool(
                jax.tree.leaves(value)
            )
            self.constraints[name] = constraint = jax.tree.map(np.asarray, constraint or constraints.real)
            _check_constraint(name, self.initial[name], constraint)

    def _unconstrained_trees(self) -> list[Any]:
        initial = self.values(None)
        return [jax.tree.map(biject_to(self.constraints[name]).inv, initial[name]) for name in self.free]

    def unconstrained(self) -> np.ndarray:
        with find_backend("jax").context():
            return np.asarray(ravel_pytree(self._unconstrained_trees())[0], float)

    def constrained(self, vector: Array) -> dict[str, Any]:
        trees = ravel_pytree(self._unconstrained_trees())[1](vector)
        return {
            name: jax.tree.map(biject_to(self.constraints[name]), tree)
            for name, tree in zip(self.free, trees, strict=True)
        }

    def values(self, vector: Array | None) -> dict[str, Any]:
        """Return every site's value for one run, in new containers, since a model may change those."""
        return jax.tree.map(jax.numpy.asarray, self.initial) | (
            {} if vector is None else self.constrained(vector)
        )

    def in_numpy(self, vector: np.ndarray | None) -> dict[str, Any]:
        with find_backend("jax").context():
            values = self.values(vector)
            # A network whose weights all have priors leaves a site that holds no numbers.
            return {name: _in_numpy(values[name]) for name in self.initial if jax.tree.leaves(values[name])}


def _check_constraint(site: str, value: Any, constraint: Any) -> None:
    if not all(jax.numpy.all(constraint(leaf)) for leaf in jax.tree.leaves(value)):
        raise outside_constraint_error(site, constraint)


def _in_numpy(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), tree)
