"""The real NumPyro, Pyro and BlackJAX, and plain JAX and PyTorch, each in its fastest form that we know.

Each file here that does not begin with an underscore defines one `PEER`, and nothing else lists them.
The one in blackjax.py is the estimator `peer:blackjax`.
"""

import pkgutil
from importlib import import_module

from gradnoise.datasets.errors import InputError, unknown_name

from ..source import ExternalEstimator

PREFIX = "peer:"


def peer_names() -> list[str]:
    files = [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]
    return [PREFIX + file.replace("_", "-") for file in files]


def find_peer(name: str) -> ExternalEstimator:
    if name not in peer_names():
        raise unknown_name("peer", name, peer_names())
    try:
        return import_module("." + name.removeprefix(PREFIX).replace("-", "_"), __name__).PEER
    except ModuleNotFoundError as error:
        raise InputError(f"{name} needs {error.name}. Install the extra gradnoise[peers].") from None
