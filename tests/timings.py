"""Stand-ins for the processes that time the backends, so that no test waits on a real clock."""

from collections import Counter

from gradnoise.reports.measurement.rows import timed_row
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.running.jobs import make_jobs
from gradnoise.reports.running.timing import Effort, time_in_turns


def scripted_times(seconds, load=0.0, compiling=1.0):
    """A `CellProcess.ask`. `seconds(backend, options, process)` is a step's time, or a reply in its place.

    `load` is the share of the cores that other programs use, or a function of the process that gives it.
    """
    asked = Counter()

    def ask(self, request, time_limit):
        options, turn = dict(request["options"]), request["turn"]
        names = [options.pop("backend"), *request["rivals"]]
        number = asked[repr(options)]
        asked[repr(options)] += 1
        columns = {"n": 10, "d": options.get("dim", 16), "model": "logistic", "threads": 2}

        share = load(number) if callable(load) else load

        def reply(name):
            if isinstance(step := seconds(name, options, number), dict):
                return step
            times = {"step_seconds": step} | ({"gradient_seconds": 2 * step} if turn["calls"] else {})
            if turn["compiles"]:
                times["first_step_seconds"] = step + (compiling if name == "jax" else 0)
            rows = [timed_row(metric, [x]) for metric, x in times.items()]
            rows += [{"metric": "output_bias_z", "value": 1.0}, {"metric": "other_load", "value": share}]
            cell = Cell(request["task"], Config(**{"data": "quadratic"} | options, backend=name))
            return {"rows": cell.rows([columns | row for row in rows])}

        own, *rivals = map(reply, names)
        return own | {"rivals": rivals}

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
