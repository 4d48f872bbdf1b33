"""The recommendation is written as arguments for `fit`, and as code that calls it."""

import math
from os import PathLike
from typing import Any

from gradnoise.estimators.fitting.solution import Status

from .candidates import AXES, Candidate
from .race import Entry

MARGIN = 1.25  # on the slowest fit's steps


def enough_steps(entry: Entry, margin: float = MARGIN) -> int:
    """Return the steps of the slowest fit that arrived, with a margin, rounded up to two digits."""
    steps = margin * max(run.steps for run in entry.runs if run.status is Status.CONVERGED)
    unit = 10 ** max(math.floor(math.log10(max(steps, 1))) - 1, 0)
    return math.ceil(steps / unit) * unit


def fit_options(given: dict[str, Any], candidate: Candidate, own: str | None) -> dict[str, Any]:
    """Return the user's options for the problem, and the candidate's in place of theirs for the axes."""
    chosen = {name: getattr(candidate, name) for name in AXES}
    if candidate.estimator == own:
        chosen["estimator"] = given["estimator"]
    if candidate.sampling == "full":
        del chosen["batch_size"]
    return {name: value for name, value in given.items() if name not in (*AXES, "seed")} | chosen


def literal(value: Any) -> Any:
    """Return a value of plain types, whose repr is safe Python, or Ellipsis for an object that has none."""
    if isinstance(value, str | PathLike):
        return "".join(str(value))
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, list | tuple):
        items = [literal(item) for item in value]
        return ... if ... in items else items
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    return value.item() if getattr(value, "shape", None) == () else ...


def printable(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options for JSON, with "given" in place of an object."""
    return {
        name: "given" if _source(name, value) == name else literal(value) for name, value in options.items()
    }


def _source(name: str, value: Any) -> str:
    plain = literal(value)
    return name if plain is ... or (name == "at" and isinstance(plain, list)) else repr(plain)


def snippet(data: Any, has_y: bool, steps: int, step_size: float, options: dict[str, Any]) -> str:
    """An object in memory has no source, so it appears as a variable with its argument's name."""
    first = _source("data", data) if isinstance(data, str | PathLike) else "data"
    sources = {name: _source(name, value) for name, value in options.items()}
    positional = [first, "y"] if has_y else [first]
    variables = [name for name in positional if name in ("data", "y")] + [
        n for n, s in sources.items() if n == s
    ]
    arguments = [*positional, *(f"{name}={source}" for name, source in sources.items())]
    arguments += [f"step_size={step_size!r}", f"steps={steps}"]
    lines = ["from gradnoise.reports import fit", ""]
    if variables:
        lines.append(f"# {', '.join(variables)}: as given to advise")
    lines += ["q = fit(", *(f"    {argument}," for argument in arguments), ")"]
    return "\n".join(
        [*lines, "print(q.elbo)  # the location and the scale are in q.arrays", "print(q.summary)", ""]
    )
