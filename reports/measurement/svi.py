"""What is measured of a user's own SVI: the noise in each of its parameters, and the time of its step."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.profiler import Profile

from ..results.schema import OWN, SVI
from .parameters import ParameterNoise, SiteTotals
from .tables import finite_or

CLEAR = 2.0  # standard errors, by which a mean's squared length must exceed zero to count as a signal


class Enough(NamedTuple):
    """So many gradients must be averaged for their noise to be no longer than their mean."""

    gradients: Estimate | None  # None if the mean is lost in the noise, as it is at an optimum
    more_than: float  # what the draws do show, in that case
    particles: int | None  # in one gradient, if more particles are known to average as gradients do


def squared_snr(mean_square: Any, variance: Any, variance_se: Any, draws: int) -> tuple[Any, Any]:
    """Return ‖mean‖² ÷ variance, less what the noise adds to it, and its standard error.

    The error allows for all of the noise lying along the mean, so it is on the large side.
    """
    with np.errstate(all="ignore"):
        square = np.maximum(np.divide(mean_square, variance) - 1 / draws, 0)
        return square, np.sqrt(
            4 * square / draws + 2 / draws**2 + (square * np.divide(variance_se, variance)) ** 2
        )


def _snr_columns(square: np.ndarray, error: np.ndarray) -> dict[str, np.ndarray]:
    with np.errstate(all="ignore"):
        return {"snr": np.sqrt(square), "snr_se": np.sqrt(square + error) - np.sqrt(square)}


@dataclass(frozen=True, eq=False)
class SviNoise(ParameterNoise):
    """This holds the noise in each unconstrained parameter's gradient. A site is one `param` name."""

    svi: Svi
    enough: Enough
    key = "variance"

    @classmethod
    def of_svi(cls, svi: Svi, profile: Profile) -> "SviNoise":
        mean, (variance, se), draws = profile.mean[0], profile.by_coordinate[:2], profile.draws
        columns = {"value": svi.values, "mean": mean, "variance": variance, "variance_se": se}
        columns |= _snr_columns(*squared_snr(mean * mean, variance, se, draws))
        square, error = map(float, squared_snr(mean @ mean, *profile.variance, draws))
        if not profile.variance.value:
            enough = Enough(Estimate(0.0, 0.0), 0.0, 1 if svi.particles_average else None)
        elif square > CLEAR * error:
            particles = max(math.ceil(svi.particles / square), 1) if svi.particles_average else None
            enough = Enough(Estimate(1 / square, error / square**2), 0.0, particles)
        else:
            enough = Enough(None, 1 / (square + CLEAR * error), None)
        return cls(svi.layout, columns, False, draws, not profile.heavy_tails, svi, enough)

    @cached_property
    def by_site(self) -> SiteTotals:
        places = self.layout.site_numbers
        variance, se, mean_square = (
            np.bincount(places, x)
            for x in (self.columns["variance"], self.columns["variance_se"], self.columns["mean"] ** 2)
        )
        square, error = squared_snr(mean_square, variance, se, self.draws)
        with np.errstate(all="ignore"):
            particles = np.maximum(np.ceil(self.svi.particles / square), 1)
            is_known = (square > CLEAR * error) & self.svi.particles_average
        columns = {
            **{"size": np.bincount(places), "variance": variance, "variance_se": se},
            "share": variance / (variance.sum() or 1.0),
            **_snr_columns(square, error),
            "particles": np.where(is_known, particles, np.nan),
            "noisiest": self.ranking[np.unique(places[self.ranking], return_index=True)[1]],
        }
        return SiteTotals(np.argsort(-finite_or(0.0, variance), kind="stable"), columns)

    def to_dict(self) -> dict[str, Any]:
        svi, (gradients, _, particles) = self.svi, self.enough
        fields = {"library": svi.library, "guide": svi.guide_name, "loss": svi.loss_name}
        fields_of_enough = {
            "gradients_needed": gradients and gradients._asdict(),
            "particles_needed": particles,
        }
        return super().to_dict() | {"svi": fields | fields_of_enough}


def svi_labels(svi: Svi) -> dict[str, Any]:
    """Return the options as they really are. Those that describe our q say that the user's own is used."""
    own = dict.fromkeys(("base", "sampling", "noise", "coordinates", "at"), OWN)
    named = {"estimator": svi.loss_name, "family": svi.guide_name, "particles": svi.particles}
    return (
        own
        | named
        | {"dtype": svi.dtype, "model": svi.loss_name, "backend": svi.backends[0], "objective": SVI}
    )
