"""The suite's only contact with gradnoise, whichever commit of it asv has installed.

A commit offers its functions in `gradnoise.reports.asv_facade`, which describes them. The first release,
commit 706ec36, had no such module, so those that it can serve are made here from its internals.
asv forks a process for every number that it tracks. What all of them need is imported now, before it forks.
JAX and PyTorch are not, since they would make each of those thousands of forks slower.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any


class _FirstRelease:
    def __init__(self) -> None:
        self.InputError = import_module("gradnoise.datasets").InputError
        self.backends = import_module("gradnoise.estimators.backends")
        self.timing = import_module("gradnoise.estimators.timing")
        self.cells = import_module("gradnoise.reports.cells")
        self.tasks = import_module("gradnoise.reports.tasks")

    def measure_cell(self, task: str, options: dict[str, Any]) -> list[dict[str, Any]]:
        if task not in self.cells.TASKS:
            return [{"outcome": "skipped", "note": f"The first release has no task {task!r}."}]
        try:
            return self.cells.execute(self.cells.Cell(task, self.tasks.Config.of(**options)))
        except self.InputError as reason:
            return [{"outcome": "skipped", "note": str(reason)}]

    @contextmanager
    def gradient_call(self, options: dict[str, Any]) -> Iterator[tuple[Callable[[], Any], int]]:
        try:
            config = self.tasks.Config.of(**options)
            _, setup, _ = self.tasks.prepare(config)
            backend = self.backends.find_backend(config.backend, config.dtype, config.device)
            gradient = self.timing.Stochastic.of(setup, backend)
        except self.InputError as reason:
            raise NotImplementedError(str(reason)) from None
        with gradient.context():
            call = gradient.call()
            self.timing.settle()
            yield call, self.timing.calibrate(lambda count: [call() for _ in range(count)], 0.01)


_FACADE = "gradnoise.reports.asv_facade"
_library: Any = import_module(_FACADE) if find_spec(_FACADE) else _FirstRelease()
measure_cell, gradient_call = _library.measure_cell, _library.gradient_call


def measure_in_turns(cells: list[tuple[str, dict[str, Any]]], quick: bool) -> list[list[dict[str, Any]]]:
    if not hasattr(_library, "measure_in_turns"):
        return [
            [{"outcome": "skipped", "note": "In this commit the backends cannot take turns."}] for _ in cells
        ]
    return _library.measure_in_turns(cells, quick)


import_module("sklearn.datasets")
