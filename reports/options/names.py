"""The names in a configuration: which exist, what each stands for, and which are the user's files."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.estimators.backends import BACKENDS, DEVICES, DTYPES, framework, missing
from gradnoise.estimators.models.likelihoods import LIKELIHOODS
from gradnoise.estimators.refusals import combination_refusal
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.rules.rule import Estimator
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.variational.bases import BASES, Base, find_base
from gradnoise.estimators.variational.coordinates import COORDINATES
from gradnoise.estimators.variational.families import FAMILIES, Family, find_family
from gradnoise.estimators.variational.noise import NOISES

from .config import Config, named_file, split_reference
from .points import POINTS, check_point_name
from .problems import PROBLEMS, built_in_problem
from .user_code import find_estimator, find_model, is_bare_svi


class Choices(NamedTuple):
    """The records that a configuration names."""

    estimator: Estimator
    base: Base
    family: Family

    def refusal(self, config: Config) -> str | None:
        """Why this combination is impossible on any data, or None."""
        return combination_refusal(*self, config.noise, config.particles, config.coordinates)


def resolve_names(config: Config) -> Choices:
    """It refuses any unknown name, before any work is done."""
    estimator, base = find_estimator(config.estimator), find_base(config.base)
    family = find_family(config.family)
    if config.backend != "auto":
        framework(config.backend)
    for kind, name, known in (
        ("model", config.model, LIKELIHOODS),
        ("sampling scheme", config.sampling, SCHEMES),
        ("noise", config.noise, NOISES),
        ("coordinates", config.coordinates, COORDINATES),
        ("dtype", config.dtype, DTYPES),
        ("device", config.device, DEVICES),
    ):
        if name is not None and name not in known:
            raise unknown_name(kind, name, known)
    check_point_name(config.at)
    if is_bare_svi(data := config.data):
        find_model(data)
    if isinstance(data, str) and data not in PROBLEMS and not Path(split_reference(data)[0]).exists():
        if Path(data).suffix:
            raise InputError(f"There is no file {split_reference(data)[0]}.")
        raise unknown_name("data set", data, PROBLEMS)
    return Choices(estimator, base, family)


def user_files(config: Config) -> dict[str, Path]:
    """The user's files that a configuration reads, by option. A built-in name wins over a file."""
    problems = PROBLEMS if built_in_problem(config.data) else ()
    built_in: dict[str, Collection[str]] = {"data": problems, "estimator": ESTIMATORS, "at": POINTS}
    found = {}
    for option, names in built_in.items():
        value = getattr(config, option)
        if isinstance(value, str) and value not in names and (path := named_file(value)):
            found[option] = path
    return found


def known_names() -> dict[str, list[str]]:
    """What `gradnoise list` prints, by kind."""
    return {
        "data": [*PROBLEMS],
        "estimators": [*ESTIMATORS],
        "bases": [*BASES],
        "families": [*FAMILIES],
        "schemes": [*SCHEMES],
        "noise": [*NOISES],
        "coordinates": [*COORDINATES],
        "backends": [*BACKENDS, "torch-compile"],
    }


def missing_backends() -> dict[str, str]:
    """Those that cannot run here, each with the reason."""
    return {name: reason for name in BACKENDS if (reason := missing(name))}
