"""DATA may name a built-in problem from the registry here, a data file, or a user's model."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets import Dataset, InputError, synthetic
from gradnoise.datasets.catalogue import CATALOGUE
from gradnoise.datasets.errors import option
from gradnoise.datasets.loading import load_with
from gradnoise.datasets.posteriors import GROUP_FEATURES, grouped_data
from gradnoise.datasets.sparse import sparse_pays
from gradnoise.estimators.fitting.curvature import rescale_by_curvature
from gradnoise.estimators.fitting.solution import Solution
from gradnoise.estimators.memory_budget import WHOLE, largest_dimension
from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.models.gram import Gram, choose_gram
from gradnoise.estimators.models.likelihoods import regression
from gradnoise.estimators.models.likelihoods.logistic import LOGISTIC
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.models.posteriors.hierarchical import Hierarchical
from gradnoise.estimators.models.quadratic import Quadratic
from gradnoise.estimators.models.regression import Regression
from gradnoise.estimators.models.rescaling import Rescaled
from gradnoise.estimators.variational.families import find_family

from ..progress import progress
from ..wording import counted, first_few, listed, named_value
from .config import MODEL_OPTIONS, Config, named_file
from .posteriors import POSTERIORS, CataloguePosterior
from .user_code import find_model

LARGEST_QUADRATIC = largest_dimension() - 1  # it has no intercept
CACHED_NUMBERS = 30_000_000
DATA_OPTIONS = ("target", "model", "prior_variance", "noise_variance", "intercept", "standardize", "drop")


class Size(NamedTuple):
    model: str
    n: int
    d: int


@dataclass(frozen=True)
class BuiltInProblem:
    """A built-in problem is one name that DATA may take."""

    make: Callable[[Config], Any]  # a `Model`, or data in any form that `load` reads
    size: Callable[[Config], Size]  # known without making it
    options: tuple[str, ...] = DATA_OPTIONS  # those that have an effect on it


def _quadratic(config: Config) -> Model:
    if config.dim > LARGEST_QUADRATIC or config.condition < 1:
        raise InputError(
            f"A quadratic needs {option('dim')} at most {LARGEST_QUADRATIC} "
            f"and {option('condition')} at least 1."
        )
    return Quadratic(np.geomspace(1, config.condition, config.dim), np.full(config.dim, config.dim**-0.5))


def _synthetic(uneven: bool) -> BuiltInProblem:
    def size(config: Config) -> Size:
        return Size(config.model or LOGISTIC.name, config.rows, config.dim)

    def make(config: Config) -> Dataset:
        if config.dim <= config.intercept:
            raise InputError(f"Synthetic data with an intercept need {option('dim', 2)} or more.")
        model, rows, d = size(config)
        return synthetic(
            rows,
            d - config.intercept,
            model=model,
            condition=config.condition,
            uneven=uneven,
            seed=config.data_seed,
        )

    return BuiltInProblem(make, size, (*DATA_OPTIONS, "rows", "dim", "condition", "data_seed"))


def _fixed_data(source: Any, model: str, rows: int, features: int) -> BuiltInProblem:
    def size(config: Config) -> Size:
        return Size(config.model or model, rows, features - len(config.drop) + config.intercept)

    return BuiltInProblem(lambda config: source, size)


def _hierarchical(config: Config) -> Model:
    data = grouped_data(config.rows, config.groups, config.data_seed)
    return Hierarchical("hierarchical", **data, groups=config.groups)


def _posterior(name: str, entry: CataloguePosterior) -> BuiltInProblem:
    return BuiltInProblem(lambda config: entry.make(name), lambda config: Size(name, entry.n, entry.d), ())


GENERATED = {
    "quadratic": BuiltInProblem(
        _quadratic, lambda config: Size(Quadratic.name, 0, config.dim), ("dim", "condition")
    ),
    "synthetic": _synthetic(uneven=False),
    "synthetic-uneven": _synthetic(uneven=True),
    "hierarchical": BuiltInProblem(
        _hierarchical,
        lambda config: Size("hierarchical", config.rows, 3 + GROUP_FEATURES + config.groups),
        ("rows", "groups", "data_seed"),
    ),
    "counterexample": _fixed_data(np.array([[19.0, -1, 1], [54, 6, 0], [-37, 0, 1]]), LOGISTIC.name, 3, 2),
}
PROBLEMS = {
    **{name: _fixed_data(name, e.model, e.rows, e.features) for name, e in CATALOGUE.items()},
    **{name: _posterior(name, entry) for name, entry in POSTERIORS.items()},
    **GENERATED,
}


def built_in_problem(data: Any) -> BuiltInProblem | None:
    """Return the built-in problem that `data` names, if any. A file wins over a posterior of its name."""
    if not isinstance(data, str) or (data in (*POSTERIORS, "hierarchical") and named_file(data)):
        return None
    return PROBLEMS.get(data)


@dataclass(frozen=True, eq=False)
class Problem:
    """A problem is a model, made from DATA and the options that describe it."""

    model: Model
    subject: str  # the data or the model, in a few words
    positive: str | None = None
    rescaled: Rescaled | None = None
    rescaling_seconds: float = 0.0
    fits: dict[object, Any] = field(default_factory=dict)  # its optima and trajectories, once computed
    learning: Solution | None = None  # the search, if any, that gave the model's `param` sites their values

    @property
    def original(self) -> Model:
        """This is the model in the user's own coordinates."""
        return self.rescaled.original if self.rescaled else self.model

    @property
    def description(self) -> str:
        """The description tells the user how their data or model was understood."""
        model, sentences = self.original, [self.subject + "; rescaled" * bool(self.rescaled)]
        if model.rounded_data:
            sentences.append(f"Its data were already rounded to float32 in {listed([*model.rounded_data])}")
        return ". ".join(filter(None, [*sentences, *model.remarks, params_sentence(model)]))


def params_sentence(model: Model) -> str:
    """Say what values the model's `param` sites have, and where each comes from. It has no full stop."""
    if not isinstance(model, Program):
        return ""
    free, groups = model.param_sites.free, defaultdict(list)
    for name, value in model.params.items():
        origin = "pinned" if name not in free else "learned" if model.arrays else "held at the initial value"
        groups[origin].append(named_value(name, value))
    shown = [f"{listed(first_few(values))} ({origin})" for origin, values in groups.items()]
    return f"The param sites are {'; '.join(shown)}" if shown else ""


_problems: dict[object, Problem] = {}  # the least recently used comes first


def find_problem(config: Config) -> Problem:
    """Problems named by text are cached, until their file changes."""
    options = tuple(getattr(config, name) for name in MODEL_OPTIONS)
    if not isinstance(config.data, str):
        return _build(config)
    file = None if built_in_problem(config.data) else named_file(config.data)
    stamp = file and (
        find_model(config.data) or (file.resolve(), file.stat().st_mtime_ns, file.stat().st_size)
    )
    key = options, stamp
    known = _problems.pop(key, None)
    model = known and known.model
    if isinstance(model, Regression) and model.gram_form is not _gram_form(config, model.d):
        known = None
    problem = _problems[key] = known or _build(config)
    while len(_problems) > 1 and sum(map(_numbers, _problems.values())) > CACHED_NUMBERS:
        del _problems[next(iter(_problems))]
    return problem


def _gram_form(config: Config, d: int) -> type[Gram]:
    """Choose whether a regression holds d × d matrices. Rescaling needs one, whatever the family."""
    return choose_gram(d, WHOLE if config.rescale else find_family(config.family).matrix_share)


def _numbers(problem: Problem) -> int:
    return problem.model.footprint + 100_000


def _build(config: Config) -> Problem:
    built_in = built_in_problem(config.data)
    source = built_in.make(config) if built_in else config.data
    if isinstance(model := find_model(source), Svi):
        if config.rescale:
            raise InputError(f"{model.name} has its own guide, so {option('rescale', True)} does not apply.")
        return Problem(model, model.description)
    if model:
        rows = f", {model.n:,} rows" if model.n else ""
        problem = Problem(model, f"{model.name}: a model in {counted(model.d, 'dimension')}{rows}")
    else:
        data = read_data(source, None, config)
        form = _gram_form(config, data.X.shape[1] + config.intercept)
        model = regression(data, config.prior_variance, config.noise_variance, config.intercept, form)
        problem = Problem(model, data.describe(), data.positive)
    if not config.rescale:
        return problem
    begin = time.perf_counter()
    with progress("Finding the curvature", 1):
        rescaled = rescale_by_curvature(model)
    seconds = time.perf_counter() - begin
    return Problem(rescaled.model, problem.subject, problem.positive, rescaled, seconds)


def read_data(source: Any, y: Any, config: Config) -> Dataset:
    """A sparse source gives a sparse X where that pays, and no dense copy is made on the way."""
    return load_with(
        sparse_pays,
        source,
        y,
        config.target,
        config.model,
        config.drop,
        config.standardize,
        config.file_options,
    )
