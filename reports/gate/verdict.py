"""These records hold what the gate found."""

from dataclasses import asdict, dataclass
from typing import Any

from ..html import display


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
        findings = [asdict(finding) for finding in self.findings]
        return asdict(self) | {
            "version": 1,
            "passed": self.passed,
            "findings": findings,
            "notes": [*self.notes],
        }
