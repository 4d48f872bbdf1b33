"""A comparison of backends is shown as its verdict, and then a table of the times."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...wording import duration, paragraphs
from ..backend_wording import BY_HAND, busy_warning, choice, compiling, headline, margins
from ..content import Table

if TYPE_CHECKING:
    from ...advice.backend_comparison import BackendComparison


def one_line(result: BackendComparison) -> str:
    return f"<BackendComparison: {headline(result.verdict)}>"


def as_text(result: BackendComparison) -> str:
    verdict = result.verdict
    faults = [f"{name} FAILED. {reason}" for name, reason in result.failed.items()]
    answer = f"{choice(verdict)} {margins(verdict)}"
    return paragraphs([*faults, warning(result), answer, compiling(verdict)])


def warning(result: BackendComparison) -> str:
    return busy_warning(result.verdict.load)


def table(result: BackendComparison) -> Table:
    rows = [
        [each.name, *(duration(*time) if time else "–" for time in (each.step, each.call, each.first_step))]
        for each in result.verdict.times
    ]
    note = (
        f"Each was timed in {result.processes} fresh processes, once its output had been "
        f"checked. Brackets hold 95% intervals, and a ± is one standard error. {BY_HAND}"
    )
    return Table(result.description, ["backend", "training step", "single call", "first step"], rows, note)
