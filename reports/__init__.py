"""Questions and answers: measure one configuration, run a study, ask for advice, compare two runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .gate import Comparison, compare
    from .measurement import Measurement, measure
    from .results import Results, load_results
    from .running.sweep import run

__all__ = ["Comparison", "Measurement", "Results", "compare", "load_results", "measure", "run"]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Measurement": "measurement",
    "measure": "measurement",
    "Comparison": "gate",
    "compare": "gate",
    "run": "running.sweep",
    "Results": "results",
    "load_results": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
