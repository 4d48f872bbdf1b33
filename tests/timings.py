"""Stand-ins for the processes that time the backends, so that no test waits on a real clock."""

from collections import Counter

from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.provenance import provenance
from gradnoise.reports.running.jobs import make_jobs
from gradnoise.reports.running.turns import Effort, time_in_turns


def scripted_times(seconds, load=0.0, compiling=1.0):
    """A `CellProcess.ask`. `seconds(backend, options, process)` is a step's time, or a reply in its place."""
    asked = Counter()

    def ask(self, request, time_limit):
        options, turns = request["options"], request["turns"]
        number = asked[repr(options)]
        asked[repr(options)] += 1
        found = {}
        for name in turns["backends"]:
            step = seconds(name, options, number)
            found[name] = (
                step
                if isinstance(step, dict)
                else {
                    "backend": name,
                    "step_seconds": step,
                    "gradient_seconds": 2 * step if turns["calls"] else None,
                    "first_step": step + (compiling if name == "jax" else 0),
                    "load": load,
                    "output": [{"metric": "output_bias_z", "value": 1.0}],
                }
            )
        columns = {"n": 10, "d": options.get("dim", 16), "model": "logistic", "threads": 2} | provenance()
        return {"backends": found, "columns": columns, "warnings": []}

    return ask


def timed_rows(seconds, cells=None, effort=None, **script):
    """The rows that these cells would get. By default they are one problem on the three backends."""
    names = ("numpy", "jax", "torch")
    cells = cells or [
        Cell("time", Config("synthetic", backend=name), "Time", "backend", ("backend",)) for name in names
    ]
    process = type("Scripted", (), {"ask": scripted_times(seconds, **script), "stop": lambda self: None})()
    jobs = make_jobs(cells, None)
    replies = time_in_turns([job.request() for job in jobs], process, 1, effort or Effort())
    return [row for job, reply in zip(jobs, replies, strict=True) for row in job.rows(reply)]
