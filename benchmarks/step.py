"""These benchmarks track a training step on each backend, and the ratios between the backends.

The backends take turns in fresh processes. A cell whose timed code gives a wrong output fails.
"""

from gradnoise.reports.studies.study import Sweep

from . import SUITE


def _omitted(sweep: Sweep) -> list[str]:
    """One sweep is enough to show that other programs were using the machine."""
    return [] if sweep.name == "Time by dimension and particles" else ["other_load"]


globals().update(SUITE.tracked_classes(__name__, ["time"], _omitted))
