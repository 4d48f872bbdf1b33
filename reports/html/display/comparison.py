"""The gate's verdict is summed up in one sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...wording import counted

if TYPE_CHECKING:
    from ...gate.verdict import Comparison


def summary(result: Comparison) -> str:
    verdict = "Passed: no regression"
    if not result.passed:
        verdict = f"FAILED: {counted(len(result.regressions), 'regression')}"
    if not result.old:
        return f"{verdict} in {result.new}, with {counted(result.cells, 'cell')} judged by theory alone."
    return f"{verdict} from {result.old} to {result.new}, with {counted(result.cells, 'cell')} compared."
