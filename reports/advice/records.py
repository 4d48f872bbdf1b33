"""The records of what `advise` found."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gradnoise.estimators.fitting.curvature import Scaling
from gradnoise.estimators.fitting.optimum import Fit
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.profiling.variance_components import VarianceComponents

from ..measurement.quality import Quality
from ..results.backend_verdict import BackendVerdict
from .candidates import Candidate
from .race import Entry
from .rescaling_trial import RescalingTrial


class Prediction(NamedTuple):
    """The variance at the optimum, from its parts."""

    candidate: Candidate
    variance: Estimate


class LibraryAdvice(NamedTuple):
    """For the model's own library. Without a counterpart there, `note` says why and the rest is None."""

    name: str
    entry: Entry | None = None
    steps: int | None = None
    snippet: str | None = None
    note: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """The recommendation, and all that was measured on the way to it."""

    description: str
    n: int
    d: int
    options: dict[str, Any] | None
    steps: int | None
    step_size: float | None
    snippet: str | None
    partial: tuple[str, ...]  # what the budget left undone; empty if nothing
    own: str | None  # the name of the user's own estimator
    within: float  # nats
    best: Fit
    first_gap: float
    race: tuple[Entry, ...]  # the recommended one first
    ties: tuple[Entry, ...]  # those that cannot be told from the first
    timed: Candidate | None  # the configuration that `verdict` is about
    verdict: BackendVerdict | None
    splits: dict[tuple[str, str], VarianceComponents]  # by estimator and point
    predictions: tuple[Prediction, ...]
    left_out: dict[str, str]  # estimators, backends and configurations, with the reason
    quality: Quality | None  # of the best q; None if its search did not converge
    scaling: Scaling | None  # of the problem as it was given, if its optimum was found
    rescaling: RescalingTrial | None
    library: LibraryAdvice | None  # for a NumPyro or Pyro model
    budget: float
    seconds: float
