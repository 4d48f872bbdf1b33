"""What runs on a Dask worker. Each cell still gets a process apart, so that its crash spares the worker."""

import os
import platform
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..measurement.tasks import TASKS
from ..options.config import split_reference
from ..results.provenance import provenance
from .contest import ask_cell
from .jobs import code_digest, environment
from .process import CellProcess, Message
from .timing import Effort, time_in_turns

if sys.platform != "win32":
    import fcntl

IDLE_SECONDS = 600.0


class Session:
    """One run's process and files on one worker."""

    def __init__(self) -> None:
        self.process = CellProcess()
        self.files = tempfile.TemporaryDirectory(prefix="gradnoise-", ignore_cleanup_errors=True)
        self.idle: threading.Timer | None = None
        self.closed = False

    def ask(self, request: Message, time_limit: float) -> Message:
        if self.idle:
            self.idle.cancel()
        reply = {"failed": "The run has ended."} if self.closed else self.process.ask(request, time_limit)
        # A client that was killed never closes its session.
        self.idle = threading.Timer(IDLE_SECONDS, self.process.stop)
        self.idle.daemon = True
        self.idle.start()
        return reply

    def stop(self) -> None:
        self.process.stop()


_sessions: dict[str, Session] = {}


def open_session(name: str) -> dict[str, str]:
    _sessions[name] = Session()
    boot = Path("/proc/sys/kernel/random/boot_id")  # containers on one machine share it, as they do its cores
    machine = boot.read_text() if boot.exists() else platform.node()
    return {"machine": machine, "code": code_digest(), "environment": environment()}


def close_session(name: str) -> None:
    if session := _sessions.pop(name, None):
        session.closed = True
        session.process.stop()
        session.files.cleanup()


def receive(name: str, file: str, chunk: bytes) -> None:
    path = Path(_sessions[name].files.name, file)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as target:
        target.write(chunk)


def run_cells(
    name: str, requests: list[Message], copies: list[dict[str, str]], time_limit: float, effort: Effort
) -> list[Message]:
    """Run one assignment. For each request, `copies` says which received file stands for each option's."""
    session, task = _sessions[name], TASKS[requests[0]["task"]]
    requests = [
        _on_copies(request, Path(session.files.name), own)
        for request, own in zip(requests, copies, strict=True)
    ]
    with machine_lock(alone=task.timed):
        if task.timed:
            replies = time_in_turns(requests, session, time_limit, effort)
        else:
            replies = [ask_cell(session, requests[0], time_limit)]
    return [reply | {"provenance": provenance()} for reply in replies]


def _on_copies(request: Message, received: Path, copies: dict[str, str]) -> Message:
    options, objects, folder = dict(request["options"]), dict(request["objects"]), received
    for option, file in sorted(copies.items(), key=lambda item: item[0] == "data"):
        path = received / file
        if option in objects:
            objects[option] = str(path)
        else:
            member = split_reference(options[option])[1]
            options[option] = str(path) if member is None else f"{path}:{member}"
            folder = path.parent  # where a model looks for the files that it names
    return request | {"options": options, "objects": objects, "folder": str(folder)}


@contextmanager
def machine_lock(alone: bool) -> Iterator[None]:
    """A run keeps its own cells off a timed cell's machine. This lock does so between runs."""
    if sys.platform == "win32":
        yield
        return
    with Path(tempfile.gettempdir(), f"gradnoise-cores-{os.getuid()}.lock").open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
