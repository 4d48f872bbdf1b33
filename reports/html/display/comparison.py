"""The gate's verdict is summed up in one sentence, and heads a page."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ...results.table import make_table
from ...wording import counted, listed, number
from .. import figures
from ..backend_wording import backend_title, interval
from ..content import Answer, Statement
from ..report import Results

if TYPE_CHECKING:
    from ...gate.verdict import Comparison


def summary(result: Comparison) -> str:
    verdict = "Passed: no regression"
    if not result.passed:
        verdict = f"FAILED: {counted(len(result.regressions), 'regression')}"
    if not result.old:
        return f"{verdict} in {result.new}, with {counted(result.cells, 'cell')} judged by theory alone."
    compared = f"with {counted(result.cells, 'cell')} compared{unjudged(result)}"
    return f"{verdict} from {result.old} to {result.new}, {compared}."


def unjudged(result: Comparison) -> str:
    return f", but no verdict on {counted(result.unjudged_times, 'time')}" * bool(result.unjudged_times)


def largest_rise(result: Comparison) -> str:
    rises = [(each.ratio, each.kind) for each in result.regressions if each.ratio and each.kind != "bias"]
    ratio, kind = max(rises, default=(0, ""))
    return f", and the largest rise is to {number(ratio)} times the old {kind}" * bool(rises)


def speeds(result: Comparison) -> str:
    """Say how each backend's times have moved as a whole, which may be too little to fail the gate."""
    moves = [
        f"{interval(ratio, ' times')} as long on {backend_title(name)}"
        + ", the control" * (name == result.control)
        for name, ratio in sorted(result.time_ratios.items(), key=lambda item: item[0] == result.control)
    ]
    said = f"With {result.new}, the timed code takes {listed(moves)}. Brackets hold 95% intervals."
    return said * bool(moves)


def _times_answer(result: Comparison) -> Answer:
    ratios = result.time_ratios
    draw = partial(
        figures.ratio_chart,
        {name: [each.value] for name, each in ratios.items()},
        "new time ÷ old (95% interval)",
        {name: (each.low, each.high) for name, each in ratios.items()},
    )
    text = "Each ratio is a geometric mean over settings, so one setting may have moved further."
    return Answer("backends", "Did the times change?", speeds(result), text, draw)


def as_results(result: Comparison) -> Results:
    def lines(fails: bool) -> list[str]:
        own = [each for each in result.findings if (each.verdict == "regression") == fails]
        return [f"{each.cell} ({each.verdict}). {each.detail}" for each in own]

    statements = [
        Statement(f"These changes fail the gate{largest_rise(result)}.", "", lines(True), alarm=True),
        Statement("These changes are only reported.", "", lines(False)),
        Statement("The gate has these notes.", "", result.notes),
    ]
    return Results(
        f"The gate {'passed' if result.passed else 'failed'}",
        summary(result) + f" The report below is on {result.new}." * bool(result.rows),
        make_table(result.rows),
        regressions=tuple(each for each in statements if each.details),
        leading=(_times_answer(result),) if result.time_ratios else (),
    )
