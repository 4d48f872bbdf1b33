"""This module reads a study from a built-in name, a TOML file, a dictionary or a data file."""

import tomllib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from gradnoise.datasets.catalogue import CATALOGUE
from gradnoise.datasets.errors import InputError, option, unknown_name

from ..measurement.tasks import find_task
from ..options.config import OBJECT_FIELDS, QUICK_DRAWS, Config, named_file, split_reference
from ..options.limits import check_limit
from ..options.names import resolve_names
from ..options.posteriors import POSTERIORS
from ..options.preparing import warn_of_idle_options
from ..options.user_code import find_estimator
from ..results.schema import SETTINGS
from ..wording import QUICK_NOTICE
from . import BUILT_IN
from .study import Study, Sweep

StudySource = str | PathLike[str] | Mapping[str, Any] | Study
NAMED_DATA = (*CATALOGUE, *POSTERIORS)
SWEEP_KEYS = ("name", "measure", "x", "quick", *SETTINGS)


def read_study(source: StudySource, quick: bool = False, **overrides: Any) -> Study:
    """Read and check a study.

    `source` is a built-in study's name, a TOML file, the same as a dictionary, or a data file to put through
    every axis. `quick` chooses the study's smaller grid, and `overrides` replace an option in every sweep.
    """
    return read_study_safely(source, quick, overrides, find_estimator)


def read_study_safely(
    source: StudySource, quick: bool, overrides: dict[str, Any], try_estimator: Callable[[str], object]
) -> Study:
    """Read a study as `read_study` does, but run none of the user's files.

    `try_estimator` is given each estimator that is named as `file.py:name`, and may refuse it.
    """

    def parse(content: dict[str, Any], title: str, folder: Path) -> Study:
        return checked(_parse(content, title, folder, quick, overrides))

    def checked(study: Study) -> Study:
        check_limit("cells", sum(sweep.size for sweep in study.sweeps))
        estimators = [value for sweep in study.sweeps for value in sweep.axes.get("estimator", ())]
        for reference in dict.fromkeys(x for x in estimators if isinstance(x, str) and split_reference(x)[1]):
            try_estimator(reference)
        _check_values(study)
        return study

    if isinstance(source, Study):
        return checked(source)
    if isinstance(source, Mapping):
        return parse(dict(source), "Study", Path())
    path = BUILT_IN.get(str(source), Path(source))
    if path.suffix.lower() != ".toml":
        return parse(_about_data(str(source)), str(source), Path())
    try:
        content = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the study {path}: {error.strerror}.") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid UTF-8 TOML: {error}.") from None
    try:
        return parse(content, path.stem, path.parent)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _about_data(source: str) -> dict[str, Any]:
    """Return the keys of the study that puts one data set or model through every axis."""
    if source not in NAMED_DATA and not named_file(source):
        raise unknown_name("study", source, [*BUILT_IN, *NAMED_DATA])
    return tomllib.loads((Path(__file__).parent / "templates/data.toml").read_text()) | {"data": source}


def _parse(
    content: dict[str, Any], title: str, folder: Path, quick: bool, overrides: dict[str, Any]
) -> Study:
    """Make a study of its keys. Those outside any [[sweep]] apply to every sweep, or are the only one."""
    _check_keys(content, ("title", "description", "sweep", *SWEEP_KEYS))
    _check_keys(overrides, SETTINGS)
    title, description = str(content.pop("title", title)), str(content.pop("description", ""))
    tables = content.pop("sweep", [{}])
    if not (isinstance(tables, list) and tables and all(isinstance(table, dict) for table in tables)):
        raise InputError("Write each sweep as a [[sweep]] table, with double brackets.")
    sweeps = []
    for number, table in enumerate(tables, start=1):
        _check_keys(table, SWEEP_KEYS)
        keys = table | {name: value for name, value in content.items() if name not in table}
        smaller = keys.pop("quick", {})
        if not isinstance(smaller, dict | bool):
            raise InputError(
                f"quick must be a table of the options that {option('quick', True)} changes, or false."
            )
        if isinstance(smaller, dict):
            _check_keys(smaller, SWEEP_KEYS)
            keys |= smaller if quick else {}
        if quick and smaller is False:
            continue
        for name in OBJECT_FIELDS:
            if name in keys:
                keys[name] = [_beside(folder, value) for value in _listed(name, keys[name])]
        if quick and not (isinstance(smaller, dict) and "draws" in smaller):
            keys |= {"draws": QUICK_DRAWS, "precision": None}
        sweeps.append(_sweep(keys | overrides, title if len(tables) == 1 else f"Sweep {number}"))
    if not sweeps:
        raise InputError(
            f"Every sweep has quick = false, so {option('quick', True)} leaves nothing to measure."
        )
    return Study(title, f"{QUICK_NOTICE} {description}".strip() if quick else description, tuple(sweeps))


def _sweep(keys: dict[str, Any], default_name: str) -> Sweep:
    """Make a sweep of its keys. Unless `x` names the x axis, that is the first option with several values."""
    name, x = str(keys.pop("name", default_name)), keys.pop("x", None)
    tasks = tuple(_listed("measure", keys.pop("measure", ["variance", "time"])))
    for task in tasks:
        find_task(task)
    if "data" not in keys:
        raise InputError(f'The sweep “{name}” names no data. Add a line such as data = "diabetes".')
    axes = {key: _listed(key, value) for key, value in keys.items()}
    if x is None:
        varied = [key for key in axes if len(axes[key]) > 1]
        x = next((key for key in varied if key not in ("data", "backend")), "data")
    if not isinstance(x, str) or x not in axes:
        raise unknown_name("x axis", x, axes)
    return Sweep(name, tasks, {x: axes[x]} | axes)


def _listed(name: str, value: Any) -> list[Any]:
    """Return the values that a key sweeps over. A list of columns to drop is a single value."""
    if name == "drop" or not isinstance(value, list):
        return [value]
    if not value:
        raise InputError(f"{name} is an empty list, so there is nothing to measure.")
    return value


def _beside(folder: Path, value: Any) -> Any:
    """Return a value that names a file in the study's folder as that file's path, and any other as it is."""
    if isinstance(value, str) and value not in CATALOGUE and (folder / split_reference(value)[0]).is_file():
        return str(folder / value)
    return value


def _check_keys(table: Mapping[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            raise unknown_name("key", key, known)


def _check_values(study: Study) -> None:
    """Refuse any unknown value. Each is tried once, beside the first value of every other option."""
    for sweep in study.sweeps:
        first = {name: values[0] for name, values in sweep.axes.items()}
        for name, values in sweep.axes.items():
            for value in values:
                config = Config(**first | {name: value})
                in_a_file = isinstance(config.estimator, str) and split_reference(config.estimator)[1]
                resolve_names(config.but(estimator="reparam") if in_a_file else config)
        warn_of_idle_options([cell.config for cell in sweep.cells()])
