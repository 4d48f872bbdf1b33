"""Variance, with its standard error, its bias test and each bound ÷ measured."""

from typing import Any

from gradnoise.estimators.bounds.smooth import SIDES

from . import grid


class _Variance:
    def setup_cache(self) -> grid.Measured:
        return grid.measure("variance")


def _ratio(rows: list[dict[str, Any]], name: str) -> float | None:
    bound, measured = grid.column("bound", of="variance")(rows, name), grid.column("variance")(rows)
    return bound / measured if bound is not None and measured else None


globals().update(
    grid.classes(
        "variance",
        _Variance,
        variance=grid.Tracked("variance", grid.column("variance")),
        variance_se=grid.Tracked("standard error", grid.column("variance", "se")),
        exact_variance=grid.Tracked("variance", grid.column("exact", of="variance")),
        bias_z=grid.Tracked("standard errors", grid.column("bias_z")),
        bound_ratio=grid.Tracked("bound ÷ measured", _ratio, list(SIDES)),
    )
)
