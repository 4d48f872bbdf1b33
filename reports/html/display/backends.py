"""A comparison of backends is shown as its verdict, and then a table of the times."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...wording import duration, paragraphs
from .. import backend_wording as say
from ..content import Table

if TYPE_CHECKING:
    from gradnoise.estimators.fitting.twins import Agreement

    from ...advice.backend_comparison import BackendComparison


def one_line(result: BackendComparison) -> str:
    return f"<BackendComparison: {say.headline(result.verdict)}>"


def as_text(result: BackendComparison) -> str:
    verdict = result.verdict
    faults = [f"{name} FAILED. {reason}" for name, reason in result.failed.items()]
    answer = [f"{say.choice(verdict)} {say.margins(verdict)}", say.compiling(verdict)]
    if len(result.models) == 1:
        answer[1] = " ".join(x for x in result.left_out.values() if "Install" in x) or say.SECOND_ENTRANT
    elif _is_a_lineup(result):
        answer = [say.in_one_sentence(verdict), say.agreed(result.agreement)]
    return paragraphs([*faults, warning(result), *answer])


def _is_a_lineup(result: BackendComparison) -> bool:
    return len(result.models) > 1 and bool(result.agreement or say.has_engines(result.models))


def agreement_as_text(agreement: Agreement) -> str:
    return paragraphs([say.agreed(agreement)])


def warning(result: BackendComparison) -> str:
    return say.busy_warning(result.verdict.load)


def table(result: BackendComparison) -> Table:
    """A column in which no backend has an entry is left out."""
    times = result.verdict.times

    def durations(name: str) -> list[str]:
        return [duration(*time) if (time := getattr(each, name)) else "" for each in times]

    columns = {"backend": [each.name for each in times], "training step": durations("step")}
    if _is_a_lineup(result):
        ratios = [say.interval(each.to_fastest) if each.to_fastest else "" for each in times[1:]]
        columns |= {"÷ the fastest": ["1", *ratios], "its gradient": durations("library")}
    else:
        columns["single call"] = durations("call")
    columns["first step"] = durations("first_step")
    columns = {title: [x or "–" for x in cells] for title, cells in columns.items() if any(cells)}
    how = (
        f"Each was timed in {result.processes} fresh processes, once its output had been checked. Brackets "
        "hold 95% intervals, and a ± is one standard error."
        if len(result.models) > 1
        else "It was timed in this process alone, so another may differ by more than the standard error (±)."
    )
    has_rivals_or_a_library = len(times) > 1 or say.has_engines(result.models)
    note = " ".join([how, *say.whose_steps(each.name for each in times) * has_rivals_or_a_library])
    return Table(result.description, [*columns], [*map(list, zip(*columns.values(), strict=True))], note)
