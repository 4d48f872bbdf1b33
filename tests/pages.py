"""Small sets of results, for the tests of the report."""

from timings import timed_rows

from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.studies.reading import read_study

SMALL = {"backend": "numpy", "draws": 2048, "measure": "variance"}


def measured(*sweeps):
    return [row for cell in read_study({**SMALL, "sweep": list(sweeps)}).cells() for row in execute(cell)]


def timings(seconds, sweep="Time", **script):
    """Rows for {(d, backend): seconds a step}."""
    cells = [
        Cell("time", Config("synthetic", dim=d, backend=name), sweep, "dim", ("dim", "backend"))
        for d, name in seconds
    ]
    return timed_rows(
        lambda name, options, process: seconds[options["dim"], name] * (1 + process / 10), cells, **script
    )
