"""Questions and answers: measure one configuration, run a study, ask for advice, compare two runs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .advice.advising import advise
    from .advice.fitting import Fitted, fit
    from .advice.records import Advice
    from .gate import Comparison, compare
    from .measurement import Measurement, measure
    from .results import Results, load_results
    from .running.sweep import run

__all__ = [
    "Advice",
    "Comparison",
    "Fitted",
    "Measurement",
    "Results",
    "advise",
    "compare",
    "fit",
    "load_results",
    "measure",
    "run",
]

# Imported on first use, so that the command line starts at once.
_HOMES = {
    "Measurement": "measurement",
    "measure": "measurement",
    "Comparison": "gate",
    "compare": "gate",
    "run": "running.sweep",
    "Advice": "advice.records",
    "advise": "advice.advising",
    "Fitted": "advice.fitting",
    "fit": "advice.fitting",
    "Results": "results",
    "load_results": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
