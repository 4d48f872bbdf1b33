"""The real NumPyro, Pyro and BlackJAX, and plain JAX and PyTorch, each in its fastest form that we know.

Each file here that does not begin with an underscore defines one `PEER`, and need not be listed anywhere.
The one in blackjax.py is the estimator `peer:blackjax`.
"""

import pkgutil
from dataclasses import replace
from importlib import import_module

from gradnoise.datasets.errors import InputError, unknown_name

from ..source import ExternalEstimator

PREFIX = "peer:"
# Results are stored under these titles. A peer that has none is known by its name.
_TITLES = {
    "peer:numpyro": "NumPyro",
    "peer:blackjax": "BlackJAX",
    "peer:plain-jax": "plain JAX",
    "peer:pyro": "Pyro",
    "peer:plain-torch": "plain PyTorch",
}


def peer_titles() -> dict[str, str]:
    """Return every peer's title by its name, without importing any framework."""
    files = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    names = [PREFIX + file.replace("_", "-") for file in files]
    return _TITLES | {name: name for name in names if name not in _TITLES}


def find_peer(name: str) -> ExternalEstimator:
    if name not in (titles := peer_titles()):
        raise unknown_name("peer", name, titles)
    try:
        module = import_module("." + name.removeprefix(PREFIX).replace("-", "_"), __name__)
    except ModuleNotFoundError as error:
        raise InputError(f"{name} needs {error.name}. Install the extra gradnoise[peers].") from None
    return replace(module.PEER, name=titles[name])
