"""These benchmarks time a single gradient with asv's own timer, on one backend after another.

They show each backend's history. To compare the backends, use step.py, where they take turns.
"""

from . import SUITE

_SWEEPS = [
    "Time by dimension",
    "Time on real data",
    "Time by base",
    "Time by subsampling scheme",
    "Rival estimators",
    "Dependent noise",
]
globals().update(SUITE.timed_classes(_SWEEPS))
