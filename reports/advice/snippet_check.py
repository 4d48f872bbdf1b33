"""Running a library's snippet before it is offered, and holding its objective against ours."""

import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import numpy as np

from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.models.user_errors import describe_failure

from ..wording import number

# The two may differ by so many nats, and by this share of the log density, which float32 needs.
NATS, SHARE = 0.01, 2e-5


def snippet_fault(program: Program, code: str, data: Any, points: np.ndarray) -> str | None:
    """Run the code, and say why it must not be offered. Return None if it fits our problem.

    `data` is the variable of that name, or None if the code loads a file. The log density that the code's
    guide and model give to each of the `points` must be ours.
    """
    namespace: dict[str, Any] = {"data": data}
    start_of_guide = code.index("\nguide = ")

    def run(part: str) -> None:
        exec(compile(part, "<frozen snippet>", "exec"), namespace)  # the name keeps its lines out of messages

    try:
        with _leaving_no_trace(), program.library_state_restored(as_new_process=data is None):
            run(code[:start_of_guide])
            theirs = program.guided_log_densities(namespace, lambda: run(code[start_of_guide:]), points)
    except (Exception, SystemExit) as error:
        return str(describe_failure(f"It was tried, and {program.library}", error))
    (ours,) = program.at_each(lambda xp, z: (program.batch_log_density(xp, z),), points)
    with np.errstate(invalid="ignore"):
        differs = np.isfinite(ours) & ~(np.abs(theirs - ours) <= NATS + SHARE * np.abs(ours))
    if not differs.any():
        return None
    place = int(differs.argmax())
    return (
        f"It would fit another problem: at one point {program.library}'s guide and model give the log "
        f"density {number(theirs[place], 6)}, and this model has {number(ours[place], 6)}. An automatic "
        "guide does that when one site's support depends on another site, because it keeps the first support "
        "that it sees. So does a file that makes other data each time that it is run."
    )


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    path = [*sys.path]
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        sys.path[:] = path
