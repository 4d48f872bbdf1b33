"""The options of `advise` and `fit`: those of a measurement, with the defaults that suit a fit."""

import math
import numbers
from typing import Any

from gradnoise.datasets.errors import InputError

from ..config import OPTIONS, Config

DEFAULT_BUDGET = 100.0
UNUSED = ("draws", "precision")
NAMES = tuple(name for name in OPTIONS if name not in UNUSED)
AXES = ("estimator", "particles", "sampling", "batch_size", "noise", "backend")
HELP = {
    "estimator": "Race this built-in estimator alone, or add file.py:name to the built-in ones.",
    "family": "dense, triangular or diagonal. Default: triangular.",
    "sampling": "Use only this scheme, as in `measure`. Default: full and uniform are both tried.",
    "batch_size": "Use only batches of this many rows. Default: several sizes are tried.",
    "particles": "Use only this many particles. Default: several counts are tried.",
    "noise": "Use only iid, antithetic or sobol noise. Default: the leader is tried with each.",
    "coordinates": "What Adam optimises: plain, log or softplus. Default: log, or plain if dense.",
    "backend": "Use only numpy, jax, torch or torch-compile. Default: every installed one is timed.",
    "at": "Where the fits begin: start, or an .npz file with m and C. Default: start.",
}


def with_defaults(data: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Triangular holds the same Gaussians as dense, at O(d²) a step. A log diagonal cannot step through 0."""
    config = Config.of(data, **options)
    for name in UNUSED:
        if name in options:
            raise InputError(f"{name} is an option of `measure` only. Leave it out.")
    family = options.get("family", "triangular")
    defaults = {"family": family, "coordinates": "plain" if family == "dense" else "log"}
    if "batch_size" in options:
        defaults["sampling"] = "uniform"
    if isinstance(config.at, str) and config.at == "fit":
        raise InputError(
            "--at is where a fit begins, and at its optimum nothing is left to do. Leave it out."
        )
    return defaults | options


def positive(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a positive, finite number, not {value!r}.")
    return float(value)
