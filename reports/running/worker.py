"""What the process that runs the cells does with one request."""

import os
import pickle
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from gradnoise.datasets.errors import InputError, Spelling, Unavailable, options_spelled
from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.models.evaluation import Evaluator
from gradnoise.estimators.threads import limit_threads

from ..measurement.outcomes import collected_warnings, outcome_of
from ..measurement.tasks import TASKS, execute_with_rivals
from ..measurement.turn import Turn
from ..options.config import Config
from ..options.names import user_files
from ..options.points import given_arrays
from ..options.problems import find_problem
from ..options.user_code import find_estimator, find_model
from ..progress import no_progress
from ..results.cells import Cell
from .libraries import find_libraries, loaded_files, loaded_modules
from .opened_files import files_read, noting_files


@lru_cache(maxsize=4)
def _unpickled(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)


def _inspect(config: Config) -> dict[str, Any]:
    """Read the user's inputs, and say what was understood."""
    with collected_warnings() as notes:
        with noting_files(config.estimator):
            find_estimator(config.estimator)
        with noting_files(config.data):
            problem = find_problem(config)
        if "at" in user_files(config) or not isinstance(config.at, str):
            given_arrays(config.at)
    return {"description": problem.description, "warnings": notes}


def _imports(config: Config, names: list[str]) -> dict[str, Any]:
    """The user's files are run first, since they may say where a library is to be found."""
    with collected_warnings(), suppress(InputError):  # its cells will say what is wrong
        find_estimator(config.estimator)
        find_model(config.data)
    sources, installed = find_libraries(names)
    so_far = {"loaded": loaded_files(), "modules": loaded_modules(), "read": files_read()}
    return {"sources": sources, "installed": installed} | so_far


def _probe(config: Config) -> dict[str, Any]:
    """Return a model's energy at two fixed points. It changes whenever the model's data do."""
    with collected_warnings(), np.errstate(all="ignore"):
        model = find_model(config.data)
        assert model is not None
        if isinstance(model, Svi):
            with model.context():
                return {"energies": [model.fingerprint, f"{model.gradients(np.arange(1)).sum():.6g}"]}
        z = np.random.default_rng(0).uniform(-0.5, 0.5, (2, model.d))
        return {"energies": [f"{energy:.12g}" for energy in Evaluator(model, 2).energies(z)]}


def _choose_backend(task: str, config: Config, turn: Turn) -> dict[str, Any]:
    """Choose the backend of a cold start. That imports the frameworks, so another process must measure it."""
    choose = TASKS[task].cold_backend
    assert choose is not None
    with collected_warnings(), limit_threads(config.threads):
        return {"backend": turn.settled("cold backend", lambda: choose(config, turn.setup(config)))}


def _compile_in(folder: str) -> None:
    """PyTensor reads its settings once, so this must come before any model is loaded."""
    flags = os.environ.get("PYTENSOR_FLAGS"), f"base_compiledir={folder}", f"compiledir={folder}/pytensor"
    os.environ.update(PYTENSOR_FLAGS=",".join(filter(None, flags)), TORCHINDUCTOR_CACHE_DIR=folder)


@no_progress()
def answer(request: dict[str, Any]) -> dict[str, Any]:
    """docs/architecture.md gives the requests and replies."""
    with options_spelled(Spelling(*request.get("spelling", ()))):
        return _answer(request)


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    try:
        if "folder" in request:
            os.chdir(request["folder"])
        if "cold" in request:
            _compile_in(request["turn"]["compiled"])
        objects = {name: _unpickled(path) for name, path in request["objects"].items()}
        config = Config.of(**request["options"], **objects)
        if request["task"] == "inspect":
            return _inspect(config)
        if request["task"] == "imports":
            return _imports(config, request["names"])
        if request["task"] == "probe":
            return _probe(config)
        turn = Turn(**request.get("turn", {}))
        if "choose" in request:
            return _choose_backend(request["task"], config, turn)
        own, *rivals = execute_with_rivals(Cell(request["task"], config), request.get("rivals", ()), turn)
        return {"rows": own, "rivals": [{"rows": rows} for rows in rivals]}
    except Unavailable as error:
        return {"skipped": str(error), "unavailable": True}
    except Exception as error:
        return dict([outcome_of(error)])
