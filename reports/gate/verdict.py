"""What the gate found, as text, Markdown and JSON."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from ..wording import counted

HEADER = ("verdict", "kind", "cell", "what changed")
MARKDOWN_ROWS = 100  # a comment on a pull request has a limited length


@dataclass(frozen=True)
class Finding:
    cell: str
    kind: str  # variance, bias, bound, failed, vanished, time or memory
    verdict: str  # regression, which fails the gate; or worse, changed or better, which are only reported
    detail: str
    ratio: float | None = None  # new ÷ old


@dataclass(frozen=True)
class Comparison:
    """The gate's verdict. `findings` has the regressions first; `notes` says what could not be judged."""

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
        verdict = "Passed: no regression"
        if not self.passed:
            verdict = f"FAILED: {counted(len(self.regressions), 'regression')}"
        if not self.old:
            return f"{verdict} in {self.new}, with {counted(self.cells, 'cell')} judged by theory alone."
        return f"{verdict} from {self.old} to {self.new}, with {counted(self.cells, 'cell')} compared."

    def to_dict(self) -> dict[str, Any]:
        """What `gradnoise compare --json` prints."""
        findings = [asdict(finding) for finding in self.findings]
        return asdict(self) | {
            "version": 1,
            "passed": self.passed,
            "findings": findings,
            "notes": [*self.notes],
        }

    def to_markdown(self) -> str:
        """For a pull request. Names and messages stay text: they cannot add markup, links or mentions."""
        verdict = "passed" if self.passed else "failed"
        lines = [f"### The gradnoise gate {verdict}", "", _literal(self.summary), ""]
        if self.findings:
            lines += ["| " + " | ".join(HEADER) + " |", "|---" * len(HEADER) + "|"]
            for f in self.findings[:MARKDOWN_ROWS]:
                cells = f.verdict, f.kind, *(_literal(text).replace("|", "¦") for text in (f.cell, f.detail))
                lines.append("| " + " | ".join(cells) + " |")
            lines.append("")
        if (left := len(self.findings) - MARKDOWN_ROWS) > 0:
            lines += [f"And {left:,} more, which `--format json` lists.", ""]
        return "\n".join([*lines, *(f"- {text}" for text in self.notes)]).rstrip() + "\n"


def _literal(text: str) -> str:
    """A code span, the one place where GitHub also leaves addresses and @names alone."""
    text = " ".join(text.split())
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"
