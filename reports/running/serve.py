"""The process in which cells run: one JSON request a line in, one JSON reply a line out.

It is started by its path, and imports gradnoise only by absolute names, so that the gate can
put another commit's library under it.
"""

import json
import os
import pickle
import queue
import sys
import threading
import warnings
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

import psutil


def kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


@lru_cache(maxsize=4)
def _unpickled(path: str) -> Any:
    with Path(path).open("rb") as file:
        return pickle.load(file)


def _inspect(config: Any) -> dict[str, Any]:
    """Read the user's inputs, and say what was understood."""
    from gradnoise.datasets.errors import InputWarning
    from gradnoise.reports.problems import find_point, find_problem

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        problem = find_problem(config)
        if "at" in config.files() or not isinstance(config.at, str):
            find_point(config, problem)
    notes = [str(w.message) for w in caught if issubclass(w.category, InputWarning)]
    return {"description": problem.description, "warnings": notes}


def _answer(request: dict[str, Any]) -> dict[str, Any]:
    from gradnoise.datasets.errors import InputError
    from gradnoise.datasets.fetch import Unavailable
    from gradnoise.reports.cells import Cell, execute
    from gradnoise.reports.config import Config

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


def _start(library: str | None) -> dict[str, Any]:
    """Import gradnoise, from the folder `library` alone if one is given."""
    if library:
        # An editable install would supply any module that the folder lacks.
        sys.meta_path[:] = [
            finder
            for finder in sys.meta_path
            if "editable___gradnoise" not in getattr(finder, "__module__", "")
        ]
    try:
        import gradnoise.reports.cells
        import gradnoise.reports.tasks  # noqa: F401
    except Exception as error:
        return {"failed": f"gradnoise cannot be imported. {type(error).__name__}: {error}"}
    for name, module in list(sys.modules.items()) if library else ():
        file = getattr(module, "__file__", None) if name.startswith("gradnoise.") else None
        if file and not Path(file).is_relative_to(library or ""):
            return {"failed": f"{name} was imported from {file}, and not from the commit to be measured."}
    return {}


def _listen(source: IO[str], requests: queue.SimpleQueue[str]) -> None:
    """The pipe closes when the parent ends, even by kill -9."""
    for line in source:
        requests.put(line)
    kill_tree(psutil.Process())


def main(library: str | None = None) -> None:
    # A user's model may print or read, so the pipes are moved out of its way.
    source, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(source, requests), daemon=True).start()
    reply = _start(library)
    while True:
        sys.stdout.flush()
        print(json.dumps(reply, default=lambda value: value.tolist()), file=replies, flush=True)
        reply = _answer(json.loads(requests.get()))


if __name__ == "__main__":
    main(*sys.argv[1:])
