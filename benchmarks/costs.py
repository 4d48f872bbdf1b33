"""These benchmarks track the time to import and to compile, the profiler's speed, and memory growth."""

from . import SUITE

globals().update(
    SUITE.tracked_classes(__name__, ["first-gradient", "throughput", "memory"], ["time", "variance"])
)
