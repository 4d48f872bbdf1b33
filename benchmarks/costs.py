"""Import and compile time, profiling throughput and memory growth."""

from typing import Any

from .grid import CACHE_TIMEOUT, Cache, CachedCells, measure, sweep, tracked


class _Costs(CachedCells):
    def setup_cache(self) -> Cache:
        return measure("first-gradient", "throughput", "memory")

    setup_cache.timeout = CACHE_TIMEOUT  # type: ignore[attr-defined]


@sweep("Time to the first gradient", number=8)
class TimeToTheFirstGradient(_Costs):
    """In a new process: importing the backend, and then the first gradient."""

    task = "first-gradient"

    @tracked("seconds")
    def track_import_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "import_seconds")

    @tracked("seconds")
    def track_compile_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "compile_seconds")


@sweep("Profiling throughput", number=9)
class ProfilingThroughput(_Costs):
    """The profiler's time for each draw."""

    task = "throughput"

    @tracked("seconds")
    def track_draw_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "draw_seconds")


@sweep("Memory growth", number=10)
class MemoryGrowth(_Costs):
    """What a profile adds to resident memory."""

    task = "memory"

    @tracked("bytes")
    def track_memory_bytes(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "memory_bytes")
