"""Variance, with its standard error, its bias test and its bounds."""

import math
from typing import Any

from .grid import CACHE_TIMEOUT, Cache, CachedCells, measure, sweep, tracked

BOUNDS = (
    *("scalar", "matrix", "matrix-published", "mean-field", "local-ceiling", "tuned-ceiling"),
    *("series-ceiling", "series-floor", "local-floor", "convexity-floor", "worst-case"),
)
SOMETIMES_PROVED = ("matrix-published", "worst-case")  # the others are proved for every built-in model


class _Variance(CachedCells):
    task = "variance"
    never: tuple[str, ...] = ("mean-field",)  # it is for the diagonal family

    def setup_cache(self) -> Cache:
        return measure("variance")

    setup_cache.timeout = CACHE_TIMEOUT  # type: ignore[attr-defined]

    @tracked("variance")
    def track_variance(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "variance")

    @tracked("standard error")
    def track_variance_se(self, cache: Cache, *values: Any) -> float:
        return self.row(cache, values, "variance").get("se", math.nan)

    @tracked("expected squared norm")
    def track_esn(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "esn")

    @tracked("variance")
    def track_exact_variance(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "exact", of="variance")

    @tracked("standard errors")
    def track_bias_z(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "bias_z")

    @tracked("1 if the draws allowed no verdict on bias")
    def track_no_bias_test(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "no_bias_test")

    @tracked("1 if the standard errors cannot be trusted")
    def track_heavy_tails(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "heavy_tails")

    @tracked("variance", BOUNDS)
    def track_bound(self, cache: Cache, *values: Any) -> float:
        return self.read(cache, values, "bound", of="variance")

    @tracked("bound ÷ measured", BOUNDS)
    def track_bound_ratio(self, cache: Cache, *values: Any) -> float:
        measured = self.read(cache, values[:-1], "variance")
        return self.read(cache, values, "bound", of="variance") / measured if measured else math.nan

    @tracked("1 if proved", SOMETIMES_PROVED)
    def track_bound_is_proved(self, cache: Cache, *values: Any) -> float:
        bound = self.row(cache, values, "bound", of="variance")
        return float(bound["status"] == "proved") if bound else math.nan


@sweep("Variance by dimension at the fit", number=-3)
class VarianceByDimensionAtTheFit(_Variance):
    """Linear and logistic regression at the optimum, as the dimension grows."""


@sweep("Variance by base at the fit", number=-2)
class VarianceByBaseAtTheFit(_Variance):
    """Each base distribution, at its own optimum."""


@sweep("Variance by subsampling scheme at the fit", number=-1)
class VarianceBySubsamplingSchemeAtTheFit(_Variance):
    """The full batch and each way to draw a minibatch, at the optimum."""


@sweep("Variance by dimension", number=0)
class VarianceByDimension(_Variance):
    """Linear and logistic regression, as the dimension grows."""


@sweep("Variance by base", number=1)
class VarianceByBase(_Variance):
    """Each base distribution."""


@sweep("Variance by subsampling scheme", number=2)
class VarianceBySubsamplingScheme(_Variance):
    """The full batch, and each way to draw a minibatch."""


@sweep("Variance by backend", number=3)
class VarianceByBackend(_Variance):
    """Each backend, on the same noise."""

    never = ()


@sweep("Rival estimators", number=11)
class RivalEstimators(_Variance):
    """The reparameterization estimator beside its rivals."""


@sweep("Dependent noise", number=12)
class DependentNoise(_Variance):
    """Independent, antithetic and Sobol particles."""


@sweep("Estimators with state", number=12.1)
class EstimatorsWithState(_Variance):
    """The two that carry a state from step to step, on batches of rows."""


@sweep("Mean-field estimators", number=12.2)
class MeanFieldEstimators(_Variance):
    """The measure-valued estimator, and the two of the importance-weighted bound."""

    never = ()


@sweep("The low-rank family", number=12.3)
class TheLowRankFamily(_Variance):
    """A covariance that is a diagonal plus a matrix of rank four."""


@sweep("Real posteriors", number=12.5)
class RealPosteriors(_Variance):
    """The posteriors that need no download: both forms of eight schools, and a hierarchical regression."""

    # They have no bounds and no exact gradient.
    track_bound = track_bound_ratio = track_bound_is_proved = track_exact_variance = None
    track_bias_z = track_no_bias_test = None
