"""All that the asv suite uses of gradnoise.

asv runs today's benchmarks/ folder against the code of older commits. So this module's path, its
functions and the plain data that they take and return must never change, whatever moves behind them.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.measuring.timing import TimedGradient, calibrate, wait_until_idle

from .measurement.tasks import execute
from .options.config import Config
from .options.preparing import prepare
from .results.cells import Cell
from .results.schema import Row
from .running import TIME_LIMIT
from .running.turns import QUICK_EFFORT, Effort, time_cells


def measure_cell(task: str, options: dict[str, Any]) -> list[Row]:
    """The rows of one cell. A task, option or value that this commit does not know makes it `skipped`."""
    try:
        return execute(Cell(task, Config.of(**options)))
    except InputError as reason:
        return [{"outcome": "skipped", "note": str(reason)}]


def measure_in_turns(cells: list[tuple[str, dict[str, Any]]], quick: bool) -> list[list[Row]]:
    """The rows of `time` cells, each given as its sweep's name and its options. Their backends take turns."""
    found: list[list[Row]] = []
    known = {}
    for sweep, options in cells:
        try:
            known[len(found)] = Cell("time", Config.of(**options), sweep)
            found.append([])
        except InputError as reason:
            found.append([{"outcome": "skipped", "note": str(reason)}])
    timed = time_cells([*known.values()], TIME_LIMIT, QUICK_EFFORT if quick else Effort())
    for place, rows in zip(known, timed, strict=True):
        found[place] = rows
    return found


@contextmanager
def gradient_call(options: dict[str, Any]) -> Iterator[tuple[Callable[[], Any], int]]:
    """A function that computes one gradient, compiled and warm, and the number of calls that take 10 ms.

    Raises:
        NotImplementedError: This commit cannot run these options, which is how asv is told to skip them.
    """
    try:
        config = Config.of(**options)
        setup = prepare(config).setup
        gradient = TimedGradient.of(setup, find_backend(config.backend, config.dtype, config.device))
    except InputError as reason:
        raise NotImplementedError(str(reason)) from None
    with gradient.context():
        call = gradient.call()
        wait_until_idle()  # NumPy's threads still spin after preparing the problem
        yield call, calibrate(lambda count: [call() for _ in range(count)], 0.01)
