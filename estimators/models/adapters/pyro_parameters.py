"""A Pyro model's `param` sites, kept out of Pyro's global store."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import pyro
import torch
from pyro.params.param_store import ParamStoreDict
from pyro.poutine.messenger import Messenger
from torch.distributions import constraints, transform_to
from torch.overrides import TorchFunctionMode

from ...arrays import Array
from .param_sites import ParamSites, outside_constraint_error, wrong_shape_error

MODULE_MARK = "$$$"  # Pyro's mark between a module's name and its parameter's, which we show as a full stop


class PyroParamSites(ParamSites):
    """Each starts from its value in the user's store when the model is wrapped, or else its initial one.

    A network's weights start from the network's own tensors, which are never changed.
    """

    def __init__(self, pinned: Mapping[str, Any] | None) -> None:
        super().__init__(pinned)
        self.pinned = {str(name).replace(MODULE_MARK, "."): value for name, value in self.pinned.items()}
        self.constraints: dict[str, Any] = {}

    @contextmanager
    def in_place_of_the_store(self, vector: Array | None) -> Iterator[None]:
        """`PyroModule` writes to the global store directly, so the model is run with an empty one."""
        store, users_store = pyro.get_param_store(), ParamStoreDict()
        users_store.set_state(store.get_state())
        learned = {} if vector is None else self.constrained(vector)
        weights = _OtherWeights()
        with (
            store.scope(),
            weights if learned or self.pinned else nullcontext(),
            _GivingValues(self, users_store, learned, weights),
        ):
            yield

    def record(self, name: str, site: Any, users_store: ParamStoreDict) -> None:
        """Keep a site's value and constraint, when it is first met."""
        stored = site["name"]
        stores = (users_store, pyro.get_param_store()) if _uses_store(site) else ()
        value, constraint = _initial_value(site), site["kwargs"].get("constraint", constraints.real)
        if _is_weight(site):
            pass  # as in Pyro, a network goes on with its own tensor, whatever the store holds
        elif (store := next((each for each in stores if stored in each), None)) is not None:
            value, constraint = store[stored], store.get_state()["constraints"][stored]
            if not store.get_state()["params"][stored].requires_grad:
                self.frozen.add(name)
        elif not _uses_store(site):
            value = site["fn"](*site["args"], **site["kwargs"])
        elif callable(value):
            value = value()
        if name in self.pinned:
            given = torch.as_tensor(self.pinned[name], dtype=torch.float64)
            if value is not None and given.shape != np.shape(value):
                raise wrong_shape_error(name, tuple(given.shape), tuple(np.shape(value)))
            value = given
        if value is None:
            raise KeyError(f"the parameter {name!r} has no initial value, and is not in Pyro's store")
        self.initial[name] = value = torch.as_tensor(value).detach().clone()
        self.constraints[name] = constraint
        self.in_a_network |= MODULE_MARK in stored
        if not constraint.check(value).all():
            raise outside_constraint_error(name, constraint)

    def unconstrained(self) -> np.ndarray:
        parts = [transform_to(self.constraints[name]).inv(self.initial[name].double()) for name in self.free]
        return np.concatenate([np.zeros(0), *(part.detach().numpy().ravel() for part in parts)])

    def constrained(self, vector: Array) -> dict[str, Any]:
        transforms = {name: transform_to(self.constraints[name]) for name in self.free}
        shapes = [torch.Size(transforms[name].inverse_shape(self.initial[name].shape)) for name in self.free]
        parts = vector.split([shape.numel() for shape in shapes])
        return {
            name: transforms[name](part.reshape(shape))
            for name, part, shape in zip(self.free, parts, shapes, strict=True)
        }

    def in_numpy(self, vector: np.ndarray | None) -> dict[str, Any]:
        values = self.initial | ({} if vector is None else self.constrained(torch.tensor(vector)))
        return {name: np.array(value.detach().numpy(), float) for name, value in values.items()}


class _GivingValues(Messenger):
    """Gives each `param` site its value in one run."""

    def __init__(
        self, sites: PyroParamSites, users_store: ParamStoreDict, learned: dict[str, Any], weights: Any
    ) -> None:
        super().__init__()
        self.sites, self.users_store, self.learned, self.weights = sites, users_store, learned, weights
        self.first_names: dict[torch.Tensor, str] = {}  # a weight that two networks share is one site

    def _pyro_param(self, site: Any) -> None:
        if site["value"] is not None:
            return
        name = site["name"].replace(MODULE_MARK, ".")
        if _is_weight(site):
            name = self.first_names.setdefault(_initial_value(site), name)
        if name not in self.sites.initial:
            self.sites.record(name, site, self.users_store)
        value = self.learned.get(name, self.sites.initial[name])
        if _is_weight(site):  # Pyro would swap any other tensor into the network
            site["value"] = weight = _initial_value(site)
            if name in self.learned or name in self.sites.pinned:
                self.weights.replacements[id(weight)] = value
        else:  # these are new objects, because a plate leaves notes on a parameter that it subsamples
            site["value"] = view = value.view_as(value)
            view.unconstrained = value.detach


class _OtherWeights(TorchFunctionMode):
    """Runs a network with other weights, by replacing its own wherever an operation meets them."""

    def __init__(self) -> None:
        super().__init__()
        self.replacements: dict[int, torch.Tensor] = {}

    def _replaced(self, x: Any) -> Any:
        return (
            type(x)(map(self._replaced, x)) if type(x) in (list, tuple) else self.replacements.get(id(x), x)
        )

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function == torch.Tensor.requires_grad.__get__:  # Pyro asks this of each weight that it registers
            return function(*args)
        return function(*self._replaced(args), **{k: self._replaced(x) for k, x in (kwargs or {}).items()})


def _initial_value(site: Any) -> Any:
    return site["args"][1] if len(site["args"]) > 1 else None


def _is_weight(site: Any) -> bool:
    """Whether the site only registers a tensor that a network goes on to use for itself."""
    unconstrained = site["kwargs"].get("constraint", constraints.real) is constraints.real
    plain = unconstrained and site["kwargs"].get("event_dim") is None
    return plain and isinstance(_initial_value(site), torch.nn.Parameter)


def _uses_store(site: Any) -> bool:
    """A `PyroModule`'s parameters do not, under Pyro's setting `module_local_params`."""
    return getattr(site["fn"], "__self__", None) is pyro.get_param_store()
