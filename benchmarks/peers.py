"""gradnoise beside NumPyro, Pyro, BlackJAX and plain autodiff, taking turns in one process."""

from typing import Any

from .grid import CACHE_TIMEOUT, Cache, CachedCells, measure, sweep, tracked

PEERS = ("NumPyro", "BlackJAX", "plain JAX", "Pyro", "plain PyTorch")
BACKENDS = ("numpy", "jax", "torch")


class _Peers(CachedCells):
    def setup_cache(self) -> Cache:
        return measure("peers-profile", "peers-gradient")

    setup_cache.timeout = CACHE_TIMEOUT  # type: ignore[attr-defined]


@sweep("Profiling beside the peers", number=13)
class ProfilingBesideThePeers(_Peers):
    """Each side's time for one profiled draw."""

    task = "peers-profile"

    @tracked("seconds", ("gradnoise", *PEERS))
    def track_draw_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "draw_seconds")


@sweep("One gradient beside the peers", number=14)
class OneGradientBesideThePeers(_Peers):
    """Each side's time for a single call, and for a step inside a loop."""

    task = "peers-gradient"

    @tracked("seconds", (*BACKENDS, *PEERS))
    def track_gradient_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "gradient_seconds")

    @tracked("seconds", (*BACKENDS, *PEERS))
    def track_step_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "step_seconds")


@sweep("One large gradient beside its floor", number=14.5)
class OneLargeGradientBesideItsFloor(_Peers):
    """The same at d = 1,024, with the time of the matrix products and of writing the output."""

    task = "peers-gradient"

    @tracked("seconds", (*BACKENDS, *PEERS, "floor"))
    def track_gradient_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "gradient_seconds")

    @tracked("seconds", (*BACKENDS, *PEERS, "floor"))
    def track_step_seconds(self, cache: Cache, *values: Any) -> Any:
        return self.read(cache, values, "step_seconds")
