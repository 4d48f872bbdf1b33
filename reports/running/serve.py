"""The program that runs cells: one JSON request a line in, one JSON reply a line out.

The gate measures each commit by starting that commit's own copy of this file. So a change to its path,
its one argument or its messages leaves earlier commits unmeasurable.
It imports gradnoise only once it has chosen which.
"""

import json
import os
import queue
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import IO, Any

import psutil


def kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def _import_worker(library: str | None) -> ModuleType:
    """With `library`, all of gradnoise must come from that folder."""
    if library:
        # An editable install would supply any module that the folder lacks.
        sys.meta_path[:] = [
            finder
            for finder in sys.meta_path
            if "editable___gradnoise" not in getattr(finder, "__module__", "")
        ]
    worker = import_module("gradnoise.reports.running.worker")
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__file__", None) if name.startswith("gradnoise.") else None
        if library and file and not Path(file).is_relative_to(library):
            raise ImportError(f"{name} came from {file}, and not from the commit to be measured.")
    return worker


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

    def send(reply: dict[str, Any]) -> None:
        sys.stdout.flush()
        print(json.dumps(reply, default=lambda value: value.tolist()), file=replies, flush=True)

    try:
        worker = _import_worker(library)
    except Exception as error:
        send({"failed": f"gradnoise cannot be imported. {type(error).__name__}: {error}"})
        return
    send({})
    while True:
        send(worker.answer(json.loads(requests.get())))


if __name__ == "__main__":
    main(*sys.argv[1:])
