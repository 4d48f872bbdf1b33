"""The gate's verdict in Markdown, for a reviewer: one sentence, then what changed, and the rest folded."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import groupby
from typing import TYPE_CHECKING

from ...wording import counted
from .comparison import largest_rise, speeds, unjudged

if TYPE_CHECKING:
    from ...gate.verdict import Comparison

# GitHub takes a comment of up to 65,536 characters. Each of these parts may have so many bytes.
CHANGES_ROOM, NOTES_ROOM, UNCHANGED_ROOM = 30_000, 8_000, 15_000
LONGEST_TEXT = 400  # characters
HARMLESS = re.compile(r"\(?([^\W_]+(['-][^\W\d_]+)*|[\d.,]+(e[+-]\d+)?[×%]?|[±→…])[).,;:]*")


def as_markdown(result: Comparison) -> str:
    names, shared = _short_names([*(each.cell for each in result.findings), *result.unchanged])
    details: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in result.findings:
        own = details[each.verdict, each.cell]
        own.insert(0 if each.ratio else len(own), _as_text(each.detail))  # Old against new comes first.
    changes = [f"| {verdict} | {names[cell]} | {'<br>'.join(x)} |" for (verdict, cell), x in details.items()]
    unchanged = [f"| {names[cell]} | {_as_text(text)} |" for cell, text in result.unchanged.items()]
    notes = [f"- {_as_text(text)}" for text in (*result.notes, *[f"Every cell has {shared}."] * bool(shared))]
    folded = [_within(NOTES_ROOM, notes), _within(UNCHANGED_ROOM, unchanged, "| Cell | Result |\n|---|---|")]
    contents = [counted(len(x), name) for x, name in ((notes, "note"), (unchanged, "unchanged cell")) if x]
    parts = [
        _sentence(result),
        _as_text(speeds(result)),
        _within(CHANGES_ROOM, changes, "| Verdict | Cell | What changed |\n|---|---|---|"),
        *[f"<details><summary>{' and '.join(contents)}</summary>", *folded, "</details>"] * bool(contents),
    ]
    return "\n\n".join(filter(None, parts))


def no_verdict(reason: str) -> str:
    return f"**The gradnoise gate could not judge this change.** {_as_text(reason, 3000)}"


def _sentence(result: Comparison) -> str:
    new, cells = _as_text(result.new), counted(result.cells, "cell")
    where = f"from {_as_text(result.old)} to {new}" if result.old else f"in {new}, by theory alone"
    if result.passed:
        return f"**The gradnoise gate passed:** there is no regression in {cells} {where}{unjudged(result)}."
    failing = counted(len({each.cell for each in result.regressions}), "cell")
    return f"**The gradnoise gate failed:** it found regressions in {failing} {where}{largest_rise(result)}."


def _short_names(cells: list[str]) -> tuple[dict[str, str], str]:
    """Name each cell without the options that all of them have, which are returned too."""
    parts = {cell: re.split(r" (?=\w+=)", cell) for cell in cells}
    shared = [x for x in parts[cells[0]][1:] if all(x in own for own in parts.values())] if cells else []
    names = {cell: _as_text(" ".join(x for x in own if x not in shared)) for cell, own in parts.items()}
    return names, " ".join(shared)


def _within(room: int, lines: list[str], header: str = "") -> str:
    """Keep as many lines as fit, and count the others."""
    kept = []
    for line in lines:
        if (room := room - len(line.encode(errors="replace")) - 1) >= 0:
            kept.append(line)
    rest = f"\n\nThere is no room here for {len(lines) - len(kept):,} more." * (len(kept) < len(lines))
    return ("\n".join([header, *kept]) + rest).strip() * bool(lines)


def _as_text(text: str, longest: int = LONGEST_TEXT) -> str:
    """Put any words that could be markup in a code span, where GitHub also leaves links and @names alone."""
    parts, words = [], (text[:longest] + "…" * (len(text) > longest)).split()
    for is_harmless, run in groupby(words, lambda word: bool(HARMLESS.fullmatch(word))):
        part = " ".join(run)
        if not is_harmless:
            code = part.rstrip(".,;:") or part
            fence = "`" * (1 + max(map(len, re.findall("`+", code)), default=0))
            part = f"{fence} {code.replace('|', '¦')} {fence}{part[len(code) :]}"
        parts.append(part)
    return " ".join(parts)
