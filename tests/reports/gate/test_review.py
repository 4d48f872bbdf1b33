"""The summary that a reviewer reads."""

import markdown
import pytest

from gradnoise.estimators.timing.ratios import Ratio
from gradnoise.reports import Comparison
from gradnoise.reports.gate.measuring import _control_has_moved
from gradnoise.reports.gate.verdict import Finding
from gradnoise.reports.html.display.review import as_markdown


def test_it_is_one_sentence_then_what_changed_and_the_rest_is_folded():
    findings = (
        Finding("Noise: variance data=a at=fit", "bound", "regression", "It is beyond a bound."),
        Finding("Noise: variance data=a at=fit", "variance", "regression", "It doubled.", 2.0),
    )
    result = Comparison(
        "old", "new", 2, findings, ("A note.",), unchanged={"Noise: variance data=a": "Same."}
    )
    shown, folded = as_markdown(result).split("<details>")
    assert shown.strip().splitlines() == [
        "**The gradnoise gate failed:** it found regressions in 1 cell from old to new, and the largest rise "
        "is to 2 times the old variance.",
        "",
        "| Verdict | Cell | What changed |",
        "|---|---|---|",
        "| regression | Noise: variance ` at=fit ` | It doubled.<br>It is beyond a bound. |",
    ]
    assert all(text in folded for text in ("A note.", "| Noise: variance | Same. |", "data=a"))


def test_times_with_no_verdict_are_not_hidden_in_the_fold():
    result = Comparison("old", "new", 9, (), ("It was busy.",), unjudged_times=6)
    assert as_markdown(result).splitlines()[0].endswith("to new, but no verdict on 6 times.")
    assert result.summary.endswith("but no verdict on 6 times.")


@pytest.mark.parametrize("text", ["word ", "` ", "𝛁", "`"])
def test_it_fits_in_a_comment_and_counts_what_it_leaves_out(text):
    long = text * 1000
    findings = tuple(Finding(f"{i} {long}", "failed", "regression", long) for i in range(500))
    unchanged = {f"other {i} {long}": long for i in range(500)}
    written = as_markdown(Comparison(long, long, 1000, findings, (long,) * 500, unchanged=unchanged))
    assert len(written.encode()) < 65_000 and written.endswith("</details>")
    assert f"no room here for {500 - written.count('| regression |')} more" in written


def test_a_projects_text_stays_text_wherever_it_stands():
    text = "<b>x</b> [a](http://example.org) **b** @someone #1 www.example.org </details> a|b &amp; `"
    result = Comparison(
        text, text, 1, (Finding(text, "failed", "regression", text),), (text,), unchanged={"": text}
    )
    page = markdown.markdown(as_markdown(result).replace("<details>", ""), extensions=["tables"])
    outside = "".join(part.rpartition("</code>")[2] for part in page.split("<code>"))
    assert page.count("@someone") == 6
    assert not any(x in outside for x in ("<b>", "<a", "<strong>b", "@", "#1", "www.", "&amp;", "|"))


@pytest.mark.parametrize(
    ("ratio", "slower", "moved"),
    [
        (Ratio(1.05, 1.02, 1.08), set(), False),
        (Ratio(1.3, 0.9, 1.9), set(), False),
        (Ratio(1.3, 1.2, 1.4), set(), True),
        (Ratio(0.7, 0.6, 0.8), set(), True),
        (Ratio(1.0, 0.9, 1.1), {"a cell"}, True),
    ],
)
def test_the_control_has_moved_only_if_that_is_shown(ratio, slower, moved):
    assert _control_has_moved(ratio, slower) == moved
