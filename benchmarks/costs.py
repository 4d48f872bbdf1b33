"""Import and compile time, profiling throughput and memory growth."""

from . import grid


class _Costs:
    def setup_cache(self) -> grid.Measured:
        return grid.measure("first-gradient", "throughput", "memory")


def _seconds(*metrics: str) -> dict[str, grid.Tracked]:
    return {metric: grid.Tracked("seconds", grid.column(metric)) for metric in metrics}


globals().update(grid.classes("first-gradient", _Costs, **_seconds("import_seconds", "compile_seconds")))
globals().update(grid.classes("throughput", _Costs, **_seconds("draw_seconds")))
globals().update(
    grid.classes("memory", _Costs, memory_bytes=grid.Tracked("bytes", grid.column("memory_bytes")))
)
