"""What a page leads with. Every sentence is computed from the table."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from gradnoise.estimators.measuring.bias import BIAS_LIMIT
from gradnoise.estimators.measuring.timing import TIE
from gradnoise.estimators.models.likelihoods import LIKELIHOODS, QUADRATIC_MODELS

from ..results.bound_checks import SIGMAS, bound_ratios, tightest
from ..wording import counted, duration, listed, number, with_error
from .content import Statement
from .peer_findings import peer_findings
from .rankings import gains, is_ranking, ranking
from .sweeps import SweepView, fastest, grouped, label, short, sweep_views


def findings(table: pd.DataFrame) -> list[Statement]:
    """Alarms first."""
    sweeps, checked = list(sweep_views(table)), bound_ratios(table)
    rivals = [finding for view in sweeps for finding in _estimators(view)]
    rest = [
        *_backends(sweeps),
        *_start(table),
        *_tightness(checked),
        *_violations(checked),
    ]
    found = [*rivals, *rest] if len(rivals) == len(sweeps) else [*rest, *rivals]
    found += [finding for view in sweeps for finding in _schemes(view)]
    found += [*peer_findings(table), *_bias(table), *_gaps(table)]
    return sorted(found, key=lambda finding: not finding.alarm)


def _backends(sweeps: list[SweepView]) -> Iterator[Statement]:
    total: Counter[str] = Counter()
    details = []
    for view in (view for view in sweeps if "backend" in view.swept):
        tally: Counter[str] = Counter()
        lines = []
        for title, rows in grouped(
            view.metric("gradient_seconds").query("name == ''"), view.others("backend")
        ):
            points = [("", rows)] if view.axis == "backend" else grouped(rows, [view.axis])
            verdicts = [(part[view.axis].iloc[0], *fastest(part)) for _, part in points if len(part) > 1]
            tally.update(winners[0] if len(winners) == 1 else "tie" for _, winners, _ in verdicts)
            if verdicts:
                lines.append(f"{view.name}{title and ', ' + title}: {_along(view.axis, verdicts)}.")
        details += lines if len(lines) <= 4 else [f"{view.name}: {_wins(tally)}. The tables give each."]
        total += tally
    if total:
        text = f"Of {counted(total.total(), 'timed configuration')}: {_wins(total)}."
        yield Statement("Fastest per gradient.", text + _drift(sweeps), details)


def _drift(sweeps: list[SweepView]) -> str:
    """A warning if the machine's speed varied within cells. A slow spell over a whole cell would not show."""
    samples = [each for view in sweeps for each in view.metric("gradient_seconds").samples.dropna()]
    spreads = [np.quantile(each, 0.9) / min(each) for each in samples if len(each) > 4]
    if not spreads or (spread := np.quantile(spreads, 0.9)) <= TIE:
        return ""
    return (
        f" This machine's speed varied by {number(spread, 2)}× or more within a tenth of the cells, so a "
        "smaller lead may be chance. In “gradnoise advise” the backends take turns."
    )


def _wins(tally: Counter[str]) -> str:
    wins = listed([f"{name} in {count}" for name, count in tally.most_common() if name != "tie"])
    return f"{wins or 'none outright'}, with {counted(tally['tie'], 'tie')}"


def _along(axis: str, verdicts: list[tuple[Any, list[str], float]]) -> str:
    """Who wins where, with neighbours that have the same winners taken together."""
    spans = []
    for winners, group in groupby(verdicts, key=lambda verdict: sorted(verdict[1])):
        values, _, leads = zip(*group, strict=True)
        where = {"dim": " at d = "}.get(axis, " for ") + listed([short(axis, value) for value in values])
        who = f"{winners[0]} (by {_span(leads)}×)" if len(winners) == 1 else f"{listed(winners)} tie"
        spans.append(who if axis == "backend" else who + where)
    return "; ".join(spans)


def _start(table: pd.DataFrame) -> Iterator[Statement]:
    rows = table[table.metric.isin(["import_seconds", "compile_seconds"])]
    if len(rows):
        waits = (
            rows.groupby(["backend", "cell"], sort=False).value.sum().groupby("backend", sort=False).median()
        )
        text = listed([f"{duration(seconds)} on {backend}" for backend, seconds in waits.items()])
        yield Statement("Time to the first gradient.", f"With import and compilation, it takes {text}.")


def _span(values: Collection[float], digits: int = 2) -> str:
    low, high = number(min(values), digits), number(max(values), digits)
    return low if low == high else f"{low} to {high}"


def _tightness(checked: pd.DataFrame) -> Iterator[Statement]:
    checked = checked[checked.ratio.notna()]
    # Only on these can a bound be loose, or hold for the Gaussian base alone.
    curved = checked.model.isin(LIKELIHOODS) & ~checked.model.isin(QUADRATIC_MODELS)
    bracketed = checked.cell.isin(checked.cell[checked.name == "local-floor"])
    bases = np.where(curved, np.where(bracketed, ", Gaussian base", ", other bases"), "")
    details = []
    for (model, _, base), rows in checked.groupby(["model", curved & bracketed, bases]):
        sides = [
            f"best {word} ÷ measured is {_span(best.ratio)} (median {number(best.ratio.median(), 2)})"
            for side, word in (("lower", "floor"), ("upper", "ceiling"))
            if len(best := tightest(rows, side))
        ]
        if sides:
            details.append(f"{model}{base} ({counted(rows.cell.nunique(), 'cell')}): {'; '.join(sides)}.")
    variances = checked[curved & (checked.of == "variance")]
    for model, rows in variances.groupby("model"):
        for name in ("matrix-published", "matrix", "scalar"):
            own = rows[rows.name == name]
            if len(ratios := own.ratio[~own.exceeded]):
                where = ", where it holds" if own.exceeded.any() else ""
                details.append(f"{model}: {name} ÷ measured is {_span(ratios)}{where}.")
    fitted = variances.query("at == 'fit' and sampling == 'full' and family == 'dense'")
    brackets = fitted.pivot_table("value", ["data", "cell"], "name", sort=False)
    if "local-floor" in brackets:
        widths = (brackets["local-ceiling"] / brackets["local-floor"])[brackets["local-floor"] > 0]
        each = [
            f"{_span(own, 3)} on {short('data', data)}" for data, own in widths.groupby("data", sort=False)
        ]
        if each:
            details.append(f"At the optimum, local-ceiling ÷ local-floor is {listed(each)}.")
    if details:
        yield Statement(
            "How tight the bounds are.",
            "A ratio of 1, give or take sampling error, is a bound attained.",
            details,
        )


def _violations(checked: pd.DataFrame) -> Iterator[Statement]:
    def describe(rows: pd.DataFrame) -> list[str]:
        return [
            f"{row['name']} on the {row.of.replace('esn', 'squared norm')} is {number(row.value, 4)}, "
            f"against a measured {with_error(row.measured, row.measured_se)}, in “{row.cell}”."
            for _, row in rows.head(10).iterrows()
        ]

    proved = checked[(checked.status == "proved") & checked.judged]
    rule = f"by more than {SIGMAS:g} standard errors"
    if len(broken := proved[proved.exceeded]):
        text = f"{len(broken)} of {len(proved):,} comparisons fail {rule}."
        if (broken.side == "lower").all():
            text += (
                " They are all floors, which draws that miss rare large gradients fall below. Try more draws."
            )
        yield Statement("A proved bound is exceeded.", text, describe(broken), alarm=True)
    elif len(proved):
        yield Statement("No proved bound is exceeded", f"{rule}, in {counted(len(proved), 'comparison')}.")
    if len(broken := checked[checked.exceeded & (checked.status == "unproved")]):
        yield Statement(
            "An unproved bound fails.",
            " ".join(broken.note.unique()),
            describe(broken.drop_duplicates(["cell", "name"])),
        )


def _estimators(view: SweepView) -> Iterator[Statement]:
    if not is_ranking(view):
        return
    ranked, facets = ranking(view)
    details = []
    for title, rows in grouped(ranked[~(ranked.bias_z > BIAS_LIMIT)], facets):
        verdicts = []
        for column, error, words in (
            ("value", "se", "variance"),
            ("product", "product_se", "variance × time"),
        ):
            if rows[column].notna().any():
                best = rows.loc[rows[column].idxmin()]
                slack = 2 * np.hypot(rows[error], best[error])
                near = rows[rows[column] - best[column] <= slack]
                verdicts.append(
                    f"least {words}: {listed(list(near.who))}{' (a tie)' if len(near) > 1 else ''}"
                )
        details.append(f"{title}{title and ' – '}{'; '.join(verdicts)}.")
    caveat = "Variance at one point can mislead: “gradnoise advise” confirms a choice with real fits."
    yield Statement(f"{view.name}: the best unbiased estimators.", caveat, details)


def _schemes(view: SweepView) -> Iterator[Statement]:
    if view.compares_schemes and len(gain := gains(view)):
        details = [
            f"{label('sampling', s)}: {_span(rows.gain, 3)} times."
            for s, rows in gain.groupby("sampling", sort=False)
        ]
        yield Statement(f"{view.name}.", "Gain over uniform sampling, as a ratio of variances:", details)


def _bias(table: pd.DataFrame) -> Iterator[Statement]:
    tests = table[table.metric == "bias_z"]
    if len(biased := tests[tests.value > BIAS_LIMIT]):
        details = [
            f"{number(z)} standard errors in “{cell}”."
            for z, cell in zip(biased.value, biased.cell, strict=True)
        ]
        names = listed([short("estimator", name) for name in biased.estimator.unique()])
        yield Statement(
            "An estimator is biased.", f"The mean of {names} is not the true gradient.", details[:10], True
        )
    elif len(tests):
        largest = math.ceil(tests.value.max() * 10) / 10
        text = f"in {counted(len(tests), 'test')}: no mean is more than {largest:g}"
        yield Statement(
            "No bias was found", f"{text} standard errors from the truth (the limit is {BIAS_LIMIT:g})."
        )


def _gaps(table: pd.DataFrame) -> Iterator[Statement]:
    for outcome in ("failed", "skipped"):
        if len(rows := table[table.outcome == outcome]):
            verb = "failed" if outcome == "failed" else "could not be measured"
            lacking = [
                short("data", name)
                for name in rows.data.unique()
                if not (table.data[table.outcome == "ok"] == name).any()
            ]
            details = [f"There are no results for {listed(lacking)}."] if lacking else []
            details += [reason for reason in rows.note.unique() if "Install" in reason]
            yield Statement(
                f"{counted(len(rows), 'cell')} {verb}.",
                "The reasons are at the end of the page.",
                details,
                outcome == "failed",
            )
    if len(warned := table.note[table.metric == "warning"].unique()):
        yield Statement("Warnings.", details=list(warned))
