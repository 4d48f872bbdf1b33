"""All that the asv suite uses of gradnoise.

asv runs today's benchmarks/ folder against the code of older commits. So this module's path, its
functions and the plain data that they take and return must never change, whatever moves behind them.
"""

from typing import Any

from gradnoise.datasets.errors import InputError

from .measurement.entrants import gradient_call as gradient_call
from .measurement.tasks import execute
from .options.config import Config
from .results.cells import Cell
from .results.schema import Row
from .running import TIME_LIMIT
from .running.timing import QUICK_EFFORT, Effort, time_cells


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
