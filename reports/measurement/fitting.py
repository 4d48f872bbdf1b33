"""`fit` trains one q, with the same code that the race of `advise` runs."""

import math
import numbers
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning, option
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.fitting.optimum import check_model_is_not_to_blame
from gradnoise.estimators.fitting.solution import Solution, Status
from gradnoise.estimators.fitting.target import ElboTarget, QuickElbo, default_distance, find_target
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.refusals import refuse, training_refusal
from gradnoise.estimators.rules.objectives import ELBO
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing.backend_choice import backends_for, fastest_backend

from ..html import display
from ..options.fit_options import with_fit_defaults
from ..options.limits import check_limit, positive
from ..options.preparing import configure, prepare
from ..progress import progress
from ..wording import number
from .quality import Quality, WithQuality

MOST_KEPT = 10**8  # numbers in the draws that a fit keeps


@dataclass(frozen=True, eq=False)
class Fitted(Solution, WithQuality):
    """This is a fit as the user gets it: a solution, and how good it is. q is the law of m + Cu.

    `fit` returns one, and so does `measure` for the optimum. Only training has steps, seconds and a backend.
    """

    steps: int | None = None
    seconds: float | None = None  # of the steps, and not of compiling them or checking the result
    backend: str | None = None
    gap: float = math.nan  # the nats by which a search from its end point raised the ELBO
    quality: Quality | None = field(default=None, repr=False)
    description: str = ""  # what was fitted

    @property
    def C(self) -> Any:
        """C is made on request. A low-rank one is d × (d + R), or None after a fit in many dimensions."""
        point, d = self.point, len(self.m)
        is_made = self.steps is None or point.family.affords_matrices(d) or point.width == d
        return point.C if is_made else None

    def to_dict(self) -> dict[str, Any]:
        """Return the `fit` of a measurement's JSON document."""
        found = {"elbo": self.elbo._asdict(), "converged": self.converged, "method": self.method}
        return found | (self.quality.to_dict() if self.quality else {})

    def __str__(self) -> str:
        return display.fit.as_text(self)


def converged_within(setup: Setup) -> float:
    """Return the default tolerance in nats. A fit that `advise` recommends should meet it on any seed."""
    return max(2 * default_distance(setup.family, setup.model.d), 1.0)


def fit(
    data: Any,
    y: Any = None,
    *,
    steps: int,
    step_size: float,
    within: float | None = None,
    draws: int | None = None,
    **options: Any,
) -> Fitted:
    """Fit q by `steps` steps of Adam, with a decaying step size and averaged iterates.

    `data` and `options` are those of `advise`, whose snippet fills them in. It warns unless the fit is shown
    to end `within` so many nats of the optimum. The result keeps so many `draws` from q, by default 4,000.
    """
    step_size, steps = positive("step_size", step_size), _whole("steps", steps, 1)
    draws = None if draws is None else _whole("draws", draws, 2)
    check_limit("steps", steps)
    config = configure(data, y, with_fit_defaults(data, options))
    with progress("Steps", steps) as update, limit_threads(config.threads):
        problem, setup, _ = prepare(config, for_fitting=True)
        if (kept := (draws or 0) * setup.model.d) > MOST_KEPT:
            raise InputError(f"The limit on draws × dimensions is {MOST_KEPT:,}, and {kept:,} is past it.")
        within = converged_within(setup) if within is None else positive("within", within)
        refuse(training_refusal(setup.estimator))
        trainer = fastest_backend(
            backends_for(setup, config.device, config.backend),
            lambda name: Trainer.of(setup, find_backend(name, config.dtype, config.device)),
            lambda trainer: steps * trainer.timed.seconds_per_step().value,
        )
        for last in trainer.stages(step_size, config.seed, steps):
            update(last.steps)
        objective = QuickElbo(setup.model, setup.base, setup.family, seed=1)
        with np.errstate(all="ignore"):
            elbo = objective.at(last.point) if last.point else None
        if last.point is None or elbo is None or not np.isfinite(elbo.value):
            check_model_is_not_to_blame(setup.model, setup.base, setup.family)
            raise InputError(_diverged(last.steps, step_size))
        update(steps, "checking against the optimum")
        status, gap, best = Status.UNVERIFIED, math.nan, None
        if setup.objective is ELBO:  # another objective's optimum is not known
            if diverged := elbo.value < objective.at(setup.point).value - within:
                warnings.warn(_diverged(steps, step_size), InputWarning, stacklevel=2)
            near = None if diverged else last.point
            target = find_target(
                setup.model, setup.base, setup.family, math.inf, within / 100, near, problem.learning
            )
            gap = target.gap(last.point)
            status = Status.DIVERGED if diverged else _status_against(target, gap, within)
            best = target.best.point if target.best.converged else None
        quality = Quality.of(
            problem, setup.base, last.point, status, optimum=best, seed=config.seed, draws=draws
        )
    return Fitted(
        point=problem.rescaled.restore(last.point) if problem.rescaled else last.point,
        elbo=elbo,
        status=status,
        method="Adam",
        steps=steps,
        seconds=last.seconds,
        backend=trainer.source.name,
        gap=gap,
        quality=quality,
        description=problem.description,
    )


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def _diverged(steps: int, step_size: float) -> str:
    return f"The fit diverged within {steps:,} steps. Use a step_size below {step_size:g}, or more particles."


def _status_against(target: ElboTarget, gap: float, within: float) -> Status:
    """Judge a fit by its gap to the target, and warn unless it has converged."""
    if gap > within:
        status = Status.STOPPED_SHORT
        message = (
            f"The fit has not converged: its ELBO is at least {number(gap)} nats below the best. "
            f"Use more steps or another step_size, which `advise` finds, or {option('rescale', True)} if the "
            "parameters differ much in scale."
        )
    elif not target.best.converged:
        status = Status.UNVERIFIED
        message = (
            "It is not known whether the fit has converged, because the search for the optimum did not "
            f"({target.best.method}). Check that the posterior is proper."
        )
    else:
        return Status.CONVERGED
    warnings.warn(message, InputWarning, stacklevel=3)
    return status
