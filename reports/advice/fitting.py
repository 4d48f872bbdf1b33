"""One fit, by the same code that the race runs."""

import numbers
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.choosing import WORTH_A_TRIAL, usable_backends
from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.fitting.yardstick import QuickObjective
from gradnoise.estimators.moments import Estimate
from gradnoise.estimators.setups import Setup
from gradnoise.estimators.threads import limit_threads

from ..config import Config
from ..measurement import configure
from ..problems import prepare
from .lab import step_time
from .options import positive, with_defaults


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
    config = configure(data, y, with_defaults(data, options))
    problem, setup, _ = prepare(config)
    with limit_threads(config.threads):
        trainer = _trainer(config, setup, steps)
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


def _trainer(config: Config, setup: Setup, steps: int) -> Trainer:
    names = usable_backends(setup.model, config.device, config.backend)
    trials: list[tuple[float, Trainer]] = []
    for name in names:
        trainer = Trainer(setup, find_backend(name, config.dtype, config.device))
        if len(names) == 1:
            return trainer
        trials.append((steps * step_time(trainer).value, trainer))
        if trials[0][0] < WORTH_A_TRIAL:
            break
    return min(trials, key=lambda trial: trial[0])[1]
