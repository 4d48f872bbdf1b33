"""These benchmarks track gradnoise beside NumPyro, Pyro, BlackJAX and plain autodiff."""

from gradnoise.reports.studies.study import Sweep

from . import SUITE


def _omitted(sweep: Sweep) -> list[str]:
    """Only a large gradient is timed beside its floor."""
    return [] if sweep.name == "One large gradient beside its floor" else ["floor"]


_TASKS, _LIBRARIES = ["peers-profile", "peers-gradient"], ["numpyro", "blackjax", "pyro"]
globals().update(SUITE.tracked_classes(__name__, _TASKS, _omitted, _LIBRARIES))
