"""A Pyro model's `param` sites, held at their values and kept out of Pyro's global store."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyro
import torch
from pyro.params.param_store import ParamStoreDict
from pyro.poutine.messenger import Messenger


class FrozenParameters(Messenger):
    """Each has the value that the user's store held when the model was wrapped, or else its initial one.

    A network's weights stay the network's own tensors, because Pyro would swap any others into it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[str, torch.Tensor] = {}
        self.names: dict[str, None] = {}  # in the order in which the model uses them
        self.at_odds: list[str] = []  # a module's own, for which the user's store has another value
        self.users_store: ParamStoreDict | None = None

    @contextmanager
    def in_place_of_the_store(self) -> Iterator[None]:
        """`PyroModule` writes to the global store directly, so the model is run with an empty one."""
        store = pyro.get_param_store()
        self.users_store = ParamStoreDict()
        self.users_store.set_state(store.get_state())
        try:
            with store.scope(), self:
                yield
        finally:
            self.users_store = None

    def _pyro_param(self, site: Any) -> None:
        if site["value"] is not None:
            return
        name, initial = site["name"], site["args"][1] if len(site["args"]) > 1 else None
        if isinstance(initial, torch.nn.Parameter) and site["kwargs"].get("event_dim") is None:
            site["value"] = initial
        else:
            if name not in self.values:
                self.values[name] = self._first_value(site, initial).detach().clone()
            # These are new objects, because a plate leaves notes on a parameter that it subsamples.
            site["value"] = value = self.values[name].detach()
            value.unconstrained = self.values[name].detach
        shown = name.replace("$$$", ".")  # Pyro's mark between a module's name and its parameter's
        if shown not in self.names and _uses_store(site) and self._differs_from_store(name, site["value"]):
            self.at_odds.append(shown)
        self.names[shown] = None

    def _first_value(self, site: Any, initial: Any) -> torch.Tensor:
        name = site["name"]
        if not _uses_store(site):
            return site["fn"](*site["args"], **site["kwargs"])
        for store in (pyro.get_param_store(), self.users_store):
            if store is not None and name in store:
                return store[name]
        if initial is None:
            raise KeyError(f"the parameter {name!r} has no initial value, and is not in Pyro's store")
        return torch.as_tensor(initial() if callable(initial) else initial)

    def _differs_from_store(self, name: str, value: torch.Tensor) -> bool:
        store = self.users_store
        return store is not None and name in store and not torch.equal(store[name], value)


def _uses_store(site: Any) -> bool:
    """A `PyroModule`'s parameters do not, under Pyro's setting `module_local_params`."""
    return getattr(site["fn"], "__self__", None) is pyro.get_param_store()
