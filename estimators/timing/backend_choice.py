"""The backend `auto` stands for the installed one that does a job soonest."""

import warnings
from collections.abc import Callable
from typing import TypeVar

from gradnoise.datasets.errors import InputError, InputWarning, option

from ..backends import find_backend, framework, missing
from ..models.model import Model
from ..refusals import backend_refusal
from ..rules import is_built_in
from ..setup import Setup
from ..state import keeps_hidden_state
from .sampler import wait_until_idle

T = TypeVar("T")
COMPILED = ("jax", "torch-compile")
WORTH_A_TRIAL = 6.0  # seconds: about what importing and trying the others costs


def usable_backends(model: Model, device: str = "cpu", choice: str = "auto") -> list[str]:
    """Return the one chosen or, for `auto`, the installed ones that can run this model here, NumPy first."""
    if choice != "auto":
        return [choice]
    reasons = {name: missing(name) or _off_device(name, device) for name in model.backends}
    if all(reasons.values()):
        raise InputError(f"No backend can run {model.name}. {' '.join(filter(None, reasons.values()))}")
    return [name for name, reason in reasons.items() if not reason]


def backends_for(setup: Setup, device: str = "cpu", choice: str = "auto") -> list[str]:
    """Return those that can run a setup. An external estimator has one, and hidden state rules out JAX."""
    if setup.estimator.framework == "numpy" and device != "cpu":
        raise InputError(
            f"{setup.estimator.name} is given NumPy arrays. For {option('device', device)}, name its "
            'framework, as in from_gradient(function, backend="torch").'
        )
    if setup.estimator.framework:
        return [setup.estimator.framework]
    names = usable_backends(setup.model, device, choice)
    if is_built_in(setup.estimator) or backend_refusal(setup.model, names[0]):
        return names
    if not keeps_hidden_state(setup, find_backend(framework(names[0]), device=device)):
        return names
    cause = (
        f"{setup.estimator.name} gave two answers for the same draws, so it keeps state in a global or an "
        "attribute, or draws noise of its own."
    )
    remedy = (
        "Keep state with Estimator(..., init=..., update=...), or wrap a function that draws its own noise "
        "with from_gradient."
    )
    if not (eager := [name for name in names if name not in COMPILED]):
        raise InputError(f"{cause} {names[0]} compiles it once, which would freeze that. {remedy}")
    warnings.warn(
        f"{cause} Its draws may depend on each other, which would make their errors wrong. {remedy}",
        InputWarning,
        stacklevel=2,
    )
    return eager


def _off_device(name: str, device: str) -> str | None:
    try:
        if device != "cpu":  # on the CPU there is no need to import the framework
            find_backend(name, device=device)
    except InputError as reason:
        return str(reason)
    return None


def fastest_backend(
    names: list[str], prepare: Callable[[str], T], seconds: Callable[[T], float], long_job: bool = False
) -> T:
    """Return `prepare(name)` for the backend whose job takes the fewest `seconds` in a short trial.

    The trials end once one could finish the job before the others had started, unless the job is only a
    sample of a `long_job`.
    """
    if len(names) == 1:
        return prepare(names[0])
    trials: list[tuple[float, T]] = []
    for name in names:
        prepared = prepare(name)
        if trials or long_job:
            wait_until_idle()
        trials.append((seconds(prepared), prepared))
        if not long_job and trials[-1][0] < WORTH_A_TRIAL:
            break
    return min(trials, key=lambda trial: trial[0])[1]
