"""What the process that runs the cells does with one request."""

import os
import pickle
import warnings
from functools import lru_cache
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import InputError, InputWarning, Unavailable
from gradnoise.estimators.variational.bases import GAUSSIAN
from gradnoise.estimators.variational.families import DENSE

from ..measurement.tasks import execute
from ..options.config import Config
from ..options.names import user_files
from ..options.points import find_point
from ..options.problems import find_problem
from ..results.cells import Cell


@lru_cache(maxsize=4)
def _unpickled(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)


def _inspect(config: Config) -> dict[str, Any]:
    """Read the user's inputs, and say what was understood."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        problem = find_problem(config)
        if "at" in user_files(config) or not isinstance(config.at, str):
            find_point(config.at, problem, GAUSSIAN, DENSE)  # a given point depends on neither
    notes = [str(w.message) for w in caught if issubclass(w.category, InputWarning)]
    return {"description": problem.description, "warnings": notes}


def answer(request: dict[str, Any]) -> dict[str, Any]:
    """docs/architecture.md gives the requests and replies, which other commits rely on."""
    try:
        if "folder" in request:
            os.chdir(request["folder"])
        objects = {name: _unpickled(path) for name, path in request["objects"].items()}
        config = Config.of(**request["options"], **objects)
        if request["task"] == "inspect":
            return _inspect(config)
        return {"rows": execute(Cell(request["task"], config))}
    except Unavailable as error:
        return {"skipped": str(error), "unavailable": True}
    except InputError as error:
        return {"skipped": str(error)}
    except Exception as error:
        return {"failed": f"{type(error).__name__}: {error}"}
