"""From a user's arguments to a configuration, and from that to the setup that it describes."""

import math
import warnings
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputWarning, option
from gradnoise.estimators.fitting.solution import Solution
from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.refusals import dimension_refusal, numerical_refusal, refuse
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.sources.svi import svi_setup

from .config import FILE_OPTIONS, MODEL_OPTIONS, Config
from .learning import with_learned_params
from .limits import check_estimate_size
from .names import resolve_names
from .points import find_point, is_on_a_fit
from .problems import DATA_OPTIONS, Problem, built_in_problem, find_problem, read_data
from .user_code import has_users_model

OF_OUR_Q = (
    "estimator",
    "base",
    "family",
    "sampling",
    "batch_size",
    "particles",
    "noise",
    "coordinates",
    "device",
)
ONLY_MEASURED = (
    "is an SVI, of which only the variance and the time of a step can be measured. For anything else, wrap "
    "its model with from_numpyro or from_pyro."
)


class Prepared(NamedTuple):
    problem: Problem
    setup: Setup
    fit: Solution | None  # the search for the point, if the point is the fit


def configure(data: Any, y: Any, options: dict[str, Any]) -> Config:
    """A target `y` that is given apart is joined to the data here."""
    config = Config.of(data, **options)
    warn_of_idle_options([config])
    if y is None:
        return config
    return config.but(data=read_data(data, y, config), target=None, drop=(), standardize=False)


def prepare(
    config: Config, for_fitting: bool = False, deadline: float = math.inf, takes_svi: bool = False
) -> Prepared:
    """Make the setup. Any `param` sites are learned first if it is `for_fitting`, or is along a fit.

    A user's own SVI is refused unless the caller `takes_svi`.
    """
    choices = resolve_names(config)
    refuse(choices.refusal(config))
    problem = find_problem(config)
    model, subsampled = problem.model, config.sampling != "full"
    if isinstance(model, Svi):
        refuse(_svi_refusal(config, model) if takes_svi else f"{model.name} {ONLY_MEASURED}")
        return Prepared(problem, svi_setup(model), None)
    refuse(dimension_refusal(model.d, choices.estimator, choices.family, config.noise))
    refuse(numerical_refusal(model, choices.base, config.dtype))
    rows = config.batch_size if subsampled else model.width - model.d
    points = 1 + choices.estimator.energies_per_dimension * model.d
    by_row = subsampled and (model.built_in or "numpy" in model.backends)  # it holds a copy of its rows
    check_estimate_size(model.d, rows, config.particles, model.row_size if by_row else 0, points)
    if for_fitting or is_on_a_fit(config.at):
        problem = with_learned_params(problem, choices.base, choices.family, deadline)
    point, fit = find_point(config.at, problem, choices.base, choices.family)
    setup = Setup(
        problem.model,
        point.m,
        point.packed,
        *choices,
        config.sampling,
        config.batch_size,
        config.particles,
        config.noise,
        config.coordinates,
    )
    return Prepared(problem, setup, fit)


def _svi_refusal(config: Config, svi: Svi) -> str | None:
    """An SVI is measured as its user runs it, so no option may ask for it to be otherwise."""
    changes = config.changes()
    if "at" in changes:
        reason, name, remedy = "is measured at its own parameters", "at", "Give from_svi other params"
    elif changes.get("dtype", svi.dtype) != svi.dtype:
        reason, name, remedy = f"runs in {svi.dtype}, as its own steps do", "dtype", "Change the SVI itself"
    elif name := next((name for name in OF_OUR_Q if name in changes), ""):
        reason, remedy = "has its own guide, loss, batches and device", "Change the SVI itself"
    else:
        return None
    return f"{svi.name} {reason}, so {option(name)} does not apply. {remedy}."


def warn_of_idle_options(configs: list[Config]) -> None:
    """Name the options that were set but that none of these configurations uses."""
    for name in dict.fromkeys(name for config in configs for name in config.changes()):
        if any(_uses(config, name) for config in configs):
            continue
        where = f"on {configs[0].labels()['data']}"
        if name == "batch_size":
            where = f"on the full batch. Add {option('sampling', 'uniform')} to subsample"
        warnings.warn(f"The option {name} has no effect {where}.", InputWarning, stacklevel=4)


def _uses(config: Config, name: str) -> bool:
    if name == "batch_size":
        return config.sampling != "full"
    if name not in MODEL_OPTIONS or name in ("data", "rescale"):
        return True
    if built_in := built_in_problem(config.data):
        return name in built_in.options
    is_model = has_users_model(config)
    if name in FILE_OPTIONS:
        return isinstance(config.data, str) and not is_model
    return name in DATA_OPTIONS and not is_model
