"""These records hold what the gate found."""

from dataclasses import asdict, dataclass, field
from os import PathLike
from typing import Any

from gradnoise.estimators.timing.ratios import Ratio

from ..html import display
from ..results.schema import Row

CONTROL = "numpy"  # the backend whose times another version of a library should leave alone


@dataclass(frozen=True)
class Finding:
    """A finding is one change or fault in one cell."""

    cell: str
    kind: str  # variance, bias, bound, failed, vanished, time or memory
    verdict: str  # regression, which fails the gate; or worse, changed or better, which are only reported
    detail: str
    ratio: float | None = None  # new ÷ old


@dataclass(frozen=True)
class Comparison:
    """This is the gate's verdict. Regressions lead the `findings`, and `notes` say what went unjudged."""

    old: str  # empty if `new` was judged alone
    new: str
    cells: int  # measured in the old results and present in the new
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    unjudged_times: int = 0  # those that were measured for the gate, and got no verdict
    time_ratios: dict[str, Ratio] = field(default_factory=dict)  # new ÷ old, for each backend
    control: str | None = None  # the key of `time_ratios` that should be 1
    unchanged: dict[str, str] = field(default_factory=dict, repr=False)  # a sentence for each other cell
    rows: list[Row] = field(default_factory=list, repr=False, compare=False)  # the new side's, for the page

    @property
    def regressions(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if finding.verdict == "regression")

    @property
    def passed(self) -> bool:
        return not self.regressions

    @property
    def summary(self) -> str:
        return display.comparison.summary(self)

    def to_dict(self) -> dict[str, Any]:
        """Return the verdict as a JSON document."""
        plain = ("old", "new", "cells", "passed", "unjudged_times", "control")
        return {name: getattr(self, name) for name in plain} | {
            "version": 1,
            "findings": [*map(asdict, self.findings)],
            "notes": [*self.notes],
            "time_ratios": {name: ratio._asdict() for name, ratio in self.time_ratios.items()},
        }

    def write(self, path: str | PathLike[str]) -> None:
        """Save the verdict above the new side's report, as one self-contained HTML page."""
        display.comparison.as_results(self).write(path)
