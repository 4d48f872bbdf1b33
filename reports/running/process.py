"""A process that runs cells one after another, and is replaced when one crashes or overruns."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from gradnoise.datasets.errors import option
from gradnoise.estimators.backends import NO_PREALLOCATION
from gradnoise.estimators.threads import available_threads

from . import serve

PROGRAM = "gradnoise/reports/running/serve.py"
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
)
STARTUP_SECONDS = 300.0
Message = dict[str, Any]


class CellProcess:
    """It lives from cell to cell, which keeps frameworks imported and data and fits cached.

    With `library`, the folder of an exported commit, it is that commit's own program and code that run.
    Modules are sought in `paths` before anywhere else.
    """

    def __init__(self, library: Path | None = None, paths: Sequence[Path] = ()) -> None:
        self.library, self.paths = library, paths
        self._threads: int | None = None
        self._child: subprocess.Popen[str] | None = None

    def __enter__(self) -> "CellProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def ask(self, request: Message, time_limit: float) -> Message:
        """Return the reply, or {"failed": reason}. Starting the process does not count against the limit."""
        if (threads := request["options"].get("threads")) != self._threads:
            self.stop()  # JAX and PyTorch size their thread pools once, when they start
            self._threads = threads
        if reason := self.start():
            return {"failed": reason}
        with suppress(OSError, ValueError):  # it has just died, which the reply will say
            self._requests.write(json.dumps(request) + "\n")
            self._requests.flush()
        return self._reply(time_limit)

    def start(self) -> str | None:
        """Have a process ready, or say why there can be none."""
        if self._child is not None and self._child.poll() is None:
            return None
        self.stop()
        self._spawn()
        if reason := self._reply(STARTUP_SECONDS).get("failed"):
            self.stop()
        return reason

    def stop(self) -> None:
        child, self._child = self._child, None
        if child is None:
            return
        if child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                serve.kill_tree(psutil.Process(child.pid))
        child.wait()
        with suppress(OSError):
            self._requests.close()

    def _spawn(self) -> None:
        library = [str(self.library)] if self.library else []
        program = self.library / PROGRAM if self.library else serve.__file__
        paths = [
            *library,
            *map(str, self.paths),
            *_asv_paths(),
            *filter(None, [os.environ.get("PYTHONPATH")]),
        ]
        child = subprocess.Popen(
            [sys.executable, "-P", program, *library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=_environment(self._threads) | {"PYTHONPATH": os.pathsep.join(paths)},
            start_new_session=True,  # Ctrl-C is the parent's to handle, and is not a crash of the cell
        )
        assert child.stdin is not None
        self._child, self._last, self._requests = child, child, child.stdin
        self._replies: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        threading.Thread(target=_forward, args=(child.stdout, self._replies), daemon=True).start()

    def _reply(self, seconds: float) -> Message:
        try:
            line = self._replies.get(timeout=min(seconds, threading.TIMEOUT_MAX))
        except queue.Empty:
            self.stop()
            return {"failed": f"Stopped at the time limit of {seconds:g} s. Raise {option('time_limit')}."}
        if line is not None:
            return json.loads(line)
        with suppress(subprocess.TimeoutExpired):
            self._last.wait(5)
        self.stop()
        return {"failed": _cause(self._last.returncode)}


def _asv_paths() -> list[str]:
    """asv puts ASV_PYTHONPATH on its own `sys.path` only, where a child process would not find it."""
    entries = os.environ.get("ASV_PYTHONPATH", "").split(os.pathsep)
    return [entry for entry in entries if entry and entry in sys.path]


def _environment(threads: int | None) -> dict[str, str]:
    """Return our environment, with the thread count that the cell claims in place of any that was inherited.

    `dask worker` sets these to 1, which NumPy and PyTorch obey and JAX does not.
    It also retunes the allocator, which changes a timing.
    """
    inherited = {
        name: x for name, x in os.environ.items() if name not in (*THREAD_VARIABLES, "MALLOC_TRIM_THRESHOLD_")
    }
    limited = threads is not None and threads < available_threads()
    # Some versions of XLA log a page of false errors each time that they load compiled code.
    inherited["TF_CPP_MIN_LOG_LEVEL"] = "3"
    return NO_PREALLOCATION | inherited | dict.fromkeys(THREAD_VARIABLES if limited else (), str(threads))


def _forward(source: IO[str], replies: queue.SimpleQueue[str | None]) -> None:
    with source:
        for line in source:
            if line.startswith("{") and line.endswith("\n"):
                replies.put(line)
    replies.put(None)


def _cause(status: int) -> str:
    if status >= 0:
        return f"The process crashed with exit status {status}."
    hint = " It may have run out of memory." if status == -signal.SIGKILL else ""
    return f"The process was ended by signal {-status} ({signal.strsignal(-status)}).{hint}"
