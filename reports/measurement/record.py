"""A measurement holds all that was found about one configuration."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from gradnoise.estimators.bounds.kinds import Bound
from gradnoise.estimators.bounds.theory import Exact
from gradnoise.estimators.profiling.bias import Bias
from gradnoise.estimators.profiling.importance.cause import Cause
from gradnoise.estimators.profiling.matching import VarianceMatch
from gradnoise.estimators.profiling.moments import Estimate

from ..html import display
from .fitting import Fitted
from .parameters import ParameterNoise
from .svi import SviNoise
from .tables import data_frame

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

ESTIMATES = ("esn", "variance", "esn_m", "variance_m", "esn_C", "variance_C")


@dataclass(frozen=True, repr=False)
class Measurement:
    """This holds the noise of one estimator's gradient at one q, with its bounds and its time.

    ESN is the expected squared norm of the gradient, and variance is the trace of its covariance.
    The names ending in _m and _C are the parts due to the location and to the scale.
    """

    description: str
    options: dict[str, Any]  # with the model and the backend as they were resolved
    n: int
    d: int
    positive: str | None
    draws: int
    esn: Estimate
    variance: Estimate
    esn_m: Estimate
    variance_m: Estimate
    esn_C: Estimate
    variance_C: Estimate
    exact: Exact | None
    bounds: tuple[Bound, ...]
    bounds_note: str  # why there are none, or why some are left out
    bias: Bias | None
    fit: Fitted | None
    seconds_per_gradient: Estimate | None
    heavy_tails: bool = False  # if so, the standard errors cannot be trusted
    weighted: bool = False  # whether rare inputs were drawn on purpose, and weighted down
    cause: Cause | None = None  # which rare draws carry the variance, if the weights have found them
    bias_note: str = ""  # why there is no verdict on bias, or what it leaves out
    objective: str = "elbo"  # what the gradient is of
    own_noise: bool = False  # whether it is a finished function, which draws its own
    state_updates: int = 0  # those that prepared the estimator's state, which was then held fixed
    rounding: float = 0.0  # how far rounding alone may move the root of the variance or of the ESN
    rounded_data: tuple[str, ...] = ()  # the model's arrays that were in float32 before it was run
    params_note: str = ""  # the values of its `param` sites, in words
    implements: VarianceMatch | None = None  # a finished function's variance beside its built-in twin's
    noise: ParameterNoise = field(kw_only=True, compare=False)

    @property
    def svi(self) -> SviNoise | None:
        """This has the particles that would be enough, if a user's own SVI was measured."""
        return self.noise if isinstance(self.noise, SviNoise) else None

    @property
    def parameters(self) -> "pd.DataFrame":
        """This table has the noise in each coordinate's gradient, by name."""
        return data_frame(self.noise.coordinates())

    @property
    def sites(self) -> "pd.DataFrame":
        """This table has the noise in each site's gradient, with the noisiest first."""
        return data_frame(self.noise.sites())

    def figure(self) -> "Figure":
        """Draw the noise in each parameter, as a Matplotlib figure."""
        return display.measurement.figure(self).figure

    def write(self, path: str | PathLike[str]) -> None:
        """Save the measurement as one self-contained HTML page."""
        display.measurement.write(self, path)

    def to_dict(self) -> dict[str, Any]:
        """Return the measurement as a JSON document."""
        plain = (
            "description",
            "options",
            "n",
            "d",
            "positive",
            "draws",
            "bounds_note",
            "heavy_tails",
            "weighted",
            "bias_note",
            "objective",
            "state_updates",
        )
        records = {name: getattr(self, name) for name in (*ESTIMATES, "exact", "seconds_per_gradient")}
        bias, fit = self.bias, self.fit
        return {
            "version": 1,
            **{name: getattr(self, name) for name in plain},
            **{name: record and record._asdict() for name, record in records.items()},
            "bounds": [bound._asdict() for bound in self.bounds],
            "bias": bias and asdict(bias) | {"detected": bias.detected},
            "rare_draws": self.cause and _cause_fields(self.cause),
            "implements": self.implements and _match_fields(self.implements),
            "fit": fit and fit.to_dict(),
            **self.noise.to_dict(),
        }

    def __repr__(self) -> str:
        return display.measurement.one_line(self)

    def __str__(self) -> str:
        return display.measurement.as_text(self)

    def _repr_html_(self) -> str:
        return display.measurement.for_notebook(self)


def _cause_fields(cause: Cause) -> dict[str, Any]:
    named = {name: [*getattr(cause, name)] for name in ("rows", "large", "small")}
    return {"share": cause.share._asdict(), **named, "base": cause.base}


def _match_fields(match: VarianceMatch) -> dict[str, Any]:
    plain = {"estimator": match.standard, "verdict": match.verdict, "z": match.z, "basis": match.basis}
    return plain | {"found": match.found._asdict(), "expected": match.expected._asdict()}
