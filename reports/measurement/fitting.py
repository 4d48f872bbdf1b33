"""One fit, by the same code that the race runs."""

import numbers
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.fitting.target import QuickObjective
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.measuring.backend_choice import fastest_backend, usable_backends
from gradnoise.estimators.measuring.moments import Estimate
from gradnoise.estimators.measuring.threads import limit_threads
from gradnoise.estimators.refusals import refuse, training_refusal

from ..options.fit_options import positive, with_fit_defaults
from ..options.preparing import configure, prepare


@dataclass(frozen=True, eq=False)
class Fitted:
    """q is the law of m + Cu. `seconds` counts the steps, and not compiling them."""

    m: np.ndarray = field(repr=False)
    C: np.ndarray = field(repr=False)
    elbo: Estimate
    steps: int
    seconds: float
    backend: str


def fit(data: Any, y: Any = None, *, steps: int, step_size: float, **options: Any) -> Fitted:
    """Fit q by `steps` steps of Adam, with a decaying step size and averaged iterates.

    `data` and `options` are those of `advise`, whose snippet fills them in.
    """
    if isinstance(steps, bool) or not isinstance(steps, numbers.Integral) or steps < 1:
        raise InputError(f"steps must be a whole number, at least 1, not {steps!r}.")
    step_size, steps = positive("step_size", step_size), int(steps)
    config = configure(data, y, with_fit_defaults(data, options))
    problem, setup, _ = prepare(config)
    refuse(training_refusal(setup.estimator))
    with limit_threads(config.threads):
        trainer = fastest_backend(
            usable_backends(setup.model, config.device, config.backend),
            lambda name: Trainer(setup, find_backend(name, config.dtype, config.device)),
            lambda trainer: steps * trainer.seconds_per_step().value,
        )
        last = deque(trainer.stages(step_size, config.seed, steps), maxlen=1)[0]
        with np.errstate(all="ignore"):
            elbo = last.point and QuickObjective(setup.model, setup.base, seed=1).elbo(*last.point)
    if last.point is None or elbo is None or not np.isfinite(elbo.value):
        raise InputError(
            f"The fit diverged within {last.steps:,} steps. "
            f"Use a step_size below {step_size:g}, or more particles."
        )
    point = problem.rescaled.restore(*last.point) if problem.rescaled else last.point
    return Fitted(*point, elbo, steps, last.seconds, trainer.backend.name)
