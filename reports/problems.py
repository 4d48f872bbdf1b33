"""From a configuration to the model, the point q and the setup that it describes."""

import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from gradnoise.datasets import Dataset, InputError, InputWarning, load, synthetic
from gradnoise.datasets.catalogue import CATALOGUE
from gradnoise.datasets.errors import unknown_name
from gradnoise.estimators.backends import DEVICES, DTYPES, framework
from gradnoise.estimators.bases import Base, find_base
from gradnoise.estimators.coordinates import COORDINATES
from gradnoise.estimators.families import FAMILIES, Family
from gradnoise.estimators.fitting.optimum import Fit, optimum
from gradnoise.estimators.fitting.proximal import Trajectory
from gradnoise.estimators.models.build import Rescaled, regression, rescale
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.models.quadratic import Quadratic
from gradnoise.estimators.noise import NOISES
from gradnoise.estimators.refusals import combination_refusal
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.setups import Setup, start

from .config import GENERATED, MODEL_OPTIONS, POINTS, Config, split_reference
from .plugins import find_estimator, find_model

LARGEST_QUADRATIC = 8192
CACHED_NUMBERS = 30_000_000


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    description: str  # what was understood
    positive: str | None = None
    rescaled: Rescaled | None = None
    fits: dict[object, Any] = field(default_factory=dict)  # its optima and trajectories, once computed


_problems: dict[object, Problem] = {}  # the least recently used comes first


def check_names(config: Config) -> None:
    """Refuse an unknown name before any work is done."""
    find_estimator(config.estimator)
    find_base(config.base)
    if config.backend != "auto":
        framework(config.backend)
    for kind, name, known in (
        ("model", config.model or "linear", ("linear", "logistic")),
        ("family", config.family, FAMILIES),
        ("sampling scheme", config.sampling, SCHEMES),
        ("noise", config.noise, NOISES),
        ("coordinates", config.coordinates, COORDINATES),
        ("dtype", config.dtype, DTYPES),
        ("device", config.device, DEVICES),
    ):
        if name not in known:
            raise unknown_name(kind, name, known)
    at, data = config.at, config.data
    if isinstance(at, str) and at not in POINTS and _step(at) is None and not Path(at).is_file():
        if at.endswith(".npz"):
            raise InputError(f"There is no file {at}. --at takes an .npz file with the arrays m and C.")
        raise unknown_name("point", at, (*POINTS, "step:N", "FILE.npz"))
    names = (*CATALOGUE, *GENERATED)
    if isinstance(data, str) and data not in names and not Path(split_reference(data)[0]).exists():
        if Path(data).suffix:
            raise InputError(f"There is no file {split_reference(data)[0]}.")
        raise unknown_name("data set", data, names)


def warn_of_idle_options(configs: list[Config]) -> None:
    """Name the options that were set but that none of these configurations uses."""

    def uses(config: Config, name: str) -> bool:
        kind = config.data if isinstance(config.data, str) and config.data in GENERATED else ""
        if name == "batch_size":
            return config.sampling != "full"
        if name in ("rows", "dim", "condition", "data_seed"):
            return kind.startswith("synthetic") or (kind == "quadratic" and name in ("dim", "condition"))
        own = isinstance(config.data, Model) or split_reference(config.labels()["data"])[1]
        return kind != "quadratic" and not own

    reasons = {"batch_size": "on the full batch. Add --sampling uniform to subsample"}
    for name in dict.fromkeys(name for config in configs for name in config.changes()):
        idle = name == "batch_size" or (name in MODEL_OPTIONS and name not in ("data", "rescale"))
        if idle and not any(uses(config, name) for config in configs):
            reason = reasons.get(name, f"on {configs[0].labels()['data']}")
            warnings.warn(f"The option {name} has no effect {reason}.", InputWarning, stacklevel=4)


def refusal(config: Config) -> str | None:
    """Why this combination is impossible on any data, or None."""
    parts = find_estimator(config.estimator), find_base(config.base), FAMILIES[config.family]
    return combination_refusal(*parts, config.noise, config.particles, config.coordinates)


def find_problem(config: Config) -> Problem:
    """Problems named by text are cached, until their file changes."""
    options = tuple(getattr(config, name) for name in MODEL_OPTIONS)
    if not isinstance(config.data, str):
        return _build(config)
    file = config.files().get("data")
    stamp = file and (
        find_model(config.data) or (file.resolve(), file.stat().st_mtime_ns, file.stat().st_size)
    )
    key = options, stamp
    problem = _problems[key] = _problems.pop(key) if key in _problems else _build(config)
    while len(_problems) > 1 and sum(map(_numbers, _problems.values())) > CACHED_NUMBERS:
        del _problems[next(iter(_problems))]
    return problem


def _numbers(problem: Problem) -> int:
    return (problem.model.n + 20 * problem.model.d) * problem.model.d + 100_000


def _build(config: Config) -> Problem:
    if isinstance(config.data, str) and config.data == "quadratic":
        if config.dim > LARGEST_QUADRATIC or config.condition < 1:
            raise InputError(
                f"A quadratic needs --dim at most {LARGEST_QUADRATIC} and --condition at least 1."
            )
        spectrum = np.geomspace(1, config.condition, config.dim)
        model: Model | None = Quadratic(spectrum, np.full(config.dim, config.dim**-0.5))
    else:
        model = find_model(config.data)
    if model is None:
        data = _dataset(config)
        built = regression(data, config.prior_variance, config.noise_variance, config.intercept)
        problem = Problem(built, data.describe(), data.positive)
    else:
        rows = f", {model.n:,} rows" if model.n else ""
        problem = Problem(model, f"{model.name}: a model in {model.d:,} dimensions{rows}")
    if config.rescale:
        rescaled = rescale(problem.model)
        return Problem(rescaled.model, f"{problem.description}; rescaled", problem.positive, rescaled)
    return problem


def _dataset(config: Config) -> Dataset:
    source = config.data
    if isinstance(source, str) and source == "counterexample":
        source = np.array([[19.0, -1, 1], [54, 6, 0], [-37, 0, 1]])
    elif isinstance(source, str) and source in GENERATED:
        if config.dim <= config.intercept:
            raise InputError("Synthetic data with an intercept need --dim 2 or more.")
        source = synthetic(
            config.rows,
            config.dim - config.intercept,
            model=config.model or "logistic",
            condition=config.condition,
            uneven=source.endswith("uneven"),
            seed=config.data_seed,
        )
    options = {"target": config.target, "model": config.model, "drop": config.drop}
    return load(source, standardize=config.standardize, **options)  # type: ignore[arg-type]


def find_point(config: Config, problem: Problem) -> tuple[np.ndarray, np.ndarray, Fit | None]:
    at, model, base, family = config.at, problem.model, find_base(config.base), FAMILIES[config.family]

    def kept(make: Callable[[Model, Base, Family], Any]) -> Any:
        if (make, base, family) not in problem.fits:
            problem.fits[make, base, family] = make(model, base, family)
        return problem.fits[make, base, family]

    if not isinstance(at, str):
        return *_given_point(at), None
    if at == "start":
        return *start(model.d), None
    if at in ("midway", "fit"):
        fit = kept(optimum)
        if not fit.converged:
            message = (
                f"The fit has not converged ({fit.method}). The results are for the point where it stopped."
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        m, C = start(model.d)
        return (fit.m, fit.C, fit) if at == "fit" else ((m + fit.m) / 2, (C + fit.C) / 2, None)
    if (step := _step(at)) is not None:
        checkpoint = kept(Trajectory).at(step)
        return checkpoint.m, checkpoint.C, None
    try:
        with np.load(at, allow_pickle=False) as stored:
            point = {name: stored[name] for name in stored.files if name in ("m", "C")}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{at} is not an .npz file of numbers. Save it with numpy.savez(file, m=m, C=C)."
        ) from None
    return *_given_point(point), None


def _step(at: str) -> int | None:
    kind, _, number = at.partition(":")
    return int(number) if kind == "step" and number.isdecimal() else None


def _given_point(at: Any) -> tuple[np.ndarray, np.ndarray]:
    try:
        m, C = (at["m"], at["C"]) if isinstance(at, dict) else at
        if not np.iscomplexobj(m) and not np.iscomplexobj(C):
            return np.array(m, dtype=float), np.array(C, dtype=float)
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError("A point needs two arrays of real numbers, named m and C.")


def prepare(config: Config) -> tuple[Problem, Setup, Fit | None]:
    check_names(config)
    if reason := refusal(config):
        raise InputError(reason)
    problem = find_problem(config)
    m, C, fit = find_point(config, problem)
    setup = Setup(
        problem.model,
        m,
        C,
        find_estimator(config.estimator),
        find_base(config.base),
        FAMILIES[config.family],
        config.sampling,
        config.batch_size,
        config.particles,
        config.noise,
        config.coordinates,
    )
    return problem, setup, fit
