"""`advise` and `fit` take the options of a measurement, with other defaults that suit a fit."""

from typing import Any

from gradnoise.datasets.errors import InputError, option
from gradnoise.estimators.variational.families import find_family

from .config import MEASURE_ONLY, Config


def with_fit_defaults(data: Any, options: dict[str, Any]) -> dict[str, Any]:
    """Return the options, with a triangular C in log coordinates unless they say otherwise.

    That family holds the same Gaussians as the dense one at O(d²) a step, and no step can take a
    logarithm's diagonal through 0.
    """
    config = Config.of(data, **options)
    for name in MEASURE_ONLY:
        if name in options:
            raise InputError(f"{name} is an option of `measure` only. Leave it out.")
    family = find_family(options.get("family", "triangular"))
    defaults = {"family": family.name, "coordinates": "log" if family.factored is family else "plain"}
    if "batch_size" in options:
        defaults["sampling"] = "uniform"
    if isinstance(config.at, str) and config.at == "fit":
        raise InputError(
            f"{option('at')} is where a fit begins, and at its optimum nothing is left to do. Leave it out."
        )
    return defaults | options
