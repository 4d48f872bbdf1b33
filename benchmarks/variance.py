"""These benchmarks track the variance. Its error, its test for bias and its bounds are stored beside it."""

from . import SUITE

globals().update(SUITE.tracked_classes(__name__, ["variance"]))
