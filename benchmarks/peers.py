"""gradnoise beside NumPyro, Pyro, BlackJAX and plain autodiff, taking turns in one process."""

from . import grid

_RIVALS = ["NumPyro", "BlackJAX", "plain JAX", "Pyro", "plain PyTorch"]


class _Peers:
    def setup_cache(self) -> grid.Measured:
        return grid.measure("peers-profile", "peers-gradient")


def _seconds(ours: list[str], *metrics: str) -> dict[str, grid.Tracked]:
    return {metric: grid.Tracked("seconds", grid.column(metric), ours + _RIVALS) for metric in metrics}


globals().update(grid.classes("peers-profile", _Peers, **_seconds(["gradnoise"], "draw_seconds")))
globals().update(
    grid.classes(
        "peers-gradient", _Peers, **_seconds(["numpy", "jax", "torch"], "gradient_seconds", "step_seconds")
    )
)
