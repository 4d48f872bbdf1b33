"""These benchmarks time a single gradient with asv's own timer, on one backend after another.

They show each backend's history. To compare the backends, use step.py, where they take turns.
Each cell costs a process that imports its framework, so they belong to the full study alone.
"""

from . import STUDY, SUITE

_SWEEPS = [
    "Time by dimension",
    "Time on real data",
    "Time by base",
    "Time by subsampling scheme",
    "Rival estimators",
    "Dependent noise",
]
globals().update(SUITE.timed_classes(_SWEEPS if STUDY.stem == "full" else ()))
