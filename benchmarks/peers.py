"""These benchmarks track gradnoise beside NumPyro, Pyro, BlackJAX and plain autodiff."""

from . import SUITE

_TASKS, _LIBRARIES = ["peers-profile", "peers-gradient"], ["numpyro", "blackjax", "pyro"]
globals().update(SUITE.tracked_classes(__name__, _TASKS, ["time", "variance"], _LIBRARIES))
