"""One fit, by the same code that the race runs."""

import math
import numbers
import warnings
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.fitting.optimum import check_model_is_not_to_blame
from gradnoise.estimators.fitting.target import ElboTarget, QuickElbo, default_distance, find_target
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.refusals import refuse, training_refusal
from gradnoise.estimators.rules.objectives import ELBO
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.timing.backend_choice import backends_for, fastest_backend
from gradnoise.estimators.variational.point import Point

from ..options.fit_options import with_fit_defaults
from ..options.limits import check_limit, positive
from ..options.preparing import configure, prepare
from ..progress import progress
from ..wording import number, paragraphs, with_error
from .quality import Quality, WithQuality

MOST_KEPT = 10**8  # numbers in the draws that a fit keeps


@dataclass(frozen=True, eq=False)
class Fitted(WithQuality):
    """q is the law of m + Cu. `seconds` counts the steps, and not compiling them or checking the result."""

    point: Point = field(repr=False)
    elbo: Estimate
    steps: int
    seconds: float
    backend: str
    converged: bool = False  # whether it was shown to be near the optimum
    gap: float = math.nan  # the nats by which a search from its end point raised the ELBO
    quality: Quality | None = field(default=None, repr=False)
    diverged: bool = False  # whether it ended further from the optimum than it began
    description: str = ""  # what was fitted

    @property
    def m(self) -> np.ndarray:
        return self.point.m

    @property
    def C(self) -> Any:
        """It is made on request. In the low-rank family it is d × (d + R), or None in many dimensions."""
        point, d = self.point, len(self.m)
        return point.C if point.family.affords_matrices(d) or point.width == d else None

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """What `--at` reads: m and C, m and s, or m, s and F."""
        return self.point.arrays

    def __str__(self) -> str:
        state = "converged" if self.converged else "has NOT been shown to converge"
        state = "DIVERGED" if self.diverged else state
        said = [
            f"The fit {state} in {self.steps:,} steps, "
            f"with an ELBO of {with_error(*self.elbo).removesuffix(' ± 0')}."
        ]
        said += [
            f"{each.headline} {each.text}" for each in (self.quality.statements() if self.quality else [])
        ]
        return paragraphs([*said, self.description and f"{self.description}."])


def converged_within(setup: Setup) -> float:
    """In nats: loose enough for a fit that `advise` recommends to pass on any seed."""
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
        converged, gap, best = False, math.nan, None
        if diverged := setup.objective is ELBO and elbo.value < objective.at(setup.point).value - within:
            warnings.warn(_diverged(steps, step_size), InputWarning, stacklevel=2)
        if setup.objective is ELBO:  # another objective's optimum is not known
            near = None if diverged else last.point
            target = find_target(
                setup.model, setup.base, setup.family, math.inf, within / 100, near, problem.learning
            )
            gap = target.gap(last.point)
            converged = not diverged and _has_converged(target, gap, within)
            best = target.best.point if target.best.converged else None
        quality = Quality.of(
            problem,
            setup.base,
            last.point,
            converged=converged,
            diverged=diverged,
            optimum=best,
            seed=config.seed,
            draws=draws,
        )
    point = problem.rescaled.restore(last.point) if problem.rescaled else last.point
    return Fitted(
        point,
        elbo,
        steps,
        last.seconds,
        trainer.source.name,
        converged,
        gap,
        quality,
        diverged,
        problem.description,
    )


def _whole(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    return int(value)


def _diverged(steps: int, step_size: float) -> str:
    return f"The fit diverged within {steps:,} steps. Use a step_size below {step_size:g}, or more particles."


def _has_converged(target: ElboTarget, gap: float, within: float) -> bool:
    """Say whether the fit has converged, and warn if it has not."""
    if gap > within:
        message = (
            f"The fit has not converged: its ELBO is at least {number(gap)} nats below the best. "
            "Use more steps or another step_size, which `advise` finds, or rescale=True if the "
            "parameters differ much in scale."
        )
    elif not target.best.converged:
        message = (
            "It is not known whether the fit has converged, because the search for the optimum did not "
            f"({target.best.method}). Check that the posterior is proper."
        )
    else:
        return True
    warnings.warn(message, InputWarning, stacklevel=3)
    return False
