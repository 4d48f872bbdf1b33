"""These benchmarks track a training step on each backend.

The backends take turns in fresh processes. A cell whose timed code gives a wrong output fails.
"""

from . import SUITE

globals().update(SUITE.tracked_classes(__name__, ["time"], followed_by=["variance"]))
