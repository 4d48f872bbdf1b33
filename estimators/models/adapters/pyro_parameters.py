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
        self.names[name] = None
        if isinstance(initial, torch.nn.Parameter):
            site["value"] = initial
            return
        if name not in self.values:
            self.values[name] = self._first_value(name, initial).detach().clone()
        site["value"] = self.values[name].detach()  # a new object, since a plate leaves notes on it

    def _first_value(self, name: str, initial: Any) -> torch.Tensor:
        for store in (pyro.get_param_store(), self.users_store):
            if store is not None and name in store:
                return store[name]
        if initial is None:
            raise KeyError(f"the parameter {name!r} has no initial value, and is not in Pyro's store")
        return torch.as_tensor(initial() if callable(initial) else initial)
