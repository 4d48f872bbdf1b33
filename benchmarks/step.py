"""A training step on each backend, and the ratios between them. The backends take turns in fresh processes.

A cell whose timed code gives a wrong output fails, and so has no time.
"""

import math
from typing import Any

from . import facade, grid
from .grid import CACHE_TIMEOUT, Cache, CachedCells, sweep, tracked


class _Step(CachedCells):
    task = "time"

    def setup_cache(self) -> Cache:
        cells = [*grid.cells_of(self.task)]
        found = facade.measure_in_turns(cells, grid.QUICK)
        return {
            grid.cache_key(self.task, options): grid.slim(rows)
            for (_, options), rows in zip(cells, found, strict=True)
        }

    setup_cache.timeout = CACHE_TIMEOUT  # type: ignore[attr-defined]

    def column(self, cache: Cache, values: Any, metric: str, column: str = "value") -> float:
        found = self.row(cache, values, metric).get(column)
        return math.nan if found is None else found

    def margin(self, cache: Cache, values: Any, metric: str) -> float:
        """The factor between a ratio and either end of its 95% interval."""
        return self.column(cache, values, metric, "high") / self.column(cache, values, metric)

    @tracked("seconds")
    def track_step_seconds(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "step_seconds")

    @tracked("seconds")
    def track_call_seconds(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "gradient_seconds")

    @tracked("seconds")
    def track_first_step_seconds(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "first_step_seconds")

    @tracked("step ÷ NumPy's")
    def track_step_ratio(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "step_ratio")

    @tracked("factor to the ends of the 95% interval")
    def track_step_ratio_margin(self, cache: Cache, *values: Any) -> float:
        return self.margin(cache, values, "step_ratio")

    @tracked("step ÷ the fastest backend's")
    def track_step_ratio_to_fastest(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "step_ratio_to_fastest")

    @tracked("factor to the ends of the 95% interval")
    def track_step_ratio_to_fastest_margin(self, cache: Cache, *values: Any) -> float:
        return self.margin(cache, values, "step_ratio_to_fastest")

    @tracked("variance")
    def track_output_variance(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "output_variance")

    @tracked("standard error")
    def track_output_variance_se(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "output_variance", "se")

    @tracked("standard errors")
    def track_output_bias_z(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "output_bias_z")


@sweep("Time by dimension and particles", number=3.5)
class TimeByDimensionAndParticles(_Step):
    """The map: synthetic logistic regression, from tiny steps to large ones."""

    @tracked("share of the cores")
    def track_other_load(self, cache: Cache, *values: Any) -> float:
        return self.column(cache, values, "other_load")


@sweep("Time by dimension", number=4)
class TimeByDimension(_Step):
    """Synthetic logistic regression, as the dimension grows."""


@sweep("Time on real data", number=5)
class TimeOnRealData(_Step):
    """Each family, on the two data sets that need no download."""


@sweep("Time by base", number=6)
class TimeByBase(_Step):
    """Each base distribution."""


@sweep("Time by subsampling scheme", number=7)
class TimeBySubsamplingScheme(_Step):
    """The full batch, and each way to draw a minibatch."""


@sweep("Rival estimators", number=11)
class RivalEstimators(_Step):
    """The reparameterization estimator beside its rivals."""


@sweep("Dependent noise", number=12)
class DependentNoise(_Step):
    """Independent, antithetic and Sobol particles."""


@sweep("Estimators with state", number=12.1)
class EstimatorsWithState(_Step):
    """The two that carry a state from step to step, on batches of rows."""


@sweep("Mean-field estimators", number=12.2)
class MeanFieldEstimators(_Step):
    """The measure-valued estimator, and the two of the importance-weighted bound."""


@sweep("The low-rank family", number=12.3)
class TheLowRankFamily(_Step):
    """A covariance that is a diagonal plus a matrix of rank four."""


@sweep("Real posteriors", number=12.5)
class RealPosteriors(_Step):
    """The posteriors that need no download: both forms of eight schools, and a hierarchical regression."""
