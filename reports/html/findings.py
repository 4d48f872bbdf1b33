"""A page leads with its faults, and gives the findings behind its answers. Every sentence is computed."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gradnoise.estimators.profiling.bias import BIAS_LIMIT
from gradnoise.estimators.profiling.matching import MATCH_LIMIT

from ..results.bound_checks import bound_ratios, mismatch_detail
from ..results.table import to_rows
from ..wording import HEAVY_TAILS, WEIGHTED, counted, duration, listed, number, span
from .backend_wording import busy_warning
from .bound_findings import bound_findings, violations
from .content import Statement
from .peer_findings import peer_findings
from .rankings import gains, leaders, ranking
from .sweeps import SweepView, grouped, label, short


def notices(table: pd.DataFrame) -> list[Statement]:
    """Return what the reader must know: the faults, which are alarms, and what is missing from the page."""
    loads = table.value[table.metric == "other_load"].tolist()
    busy = busy_warning(float(np.quantile(loads, 0.75))) if loads else ""
    found = [
        *_mismatches(table),
        *violations(bound_ratios(table)),
        *_gaps(table),
        *(each for each in _bias(table) if each.alarm),
    ]
    return [*found, Statement("The machine was busy.", busy, alarm=True)] if busy else found


def findings(table: pd.DataFrame, views: list[SweepView]) -> dict[str, list[Statement]]:
    """Return the findings, by the topic that each belongs to."""
    return {
        "backends": [*_start(table), *_output(table)],
        "noise": [
            *bound_findings(bound_ratios(table)),
            *(finding for view in views for finding in _schemes(view)),
            *(finding for finding in _bias(table) if not finding.alarm),
            *_rare_draws(table),
        ],
        "estimators": [finding for view in views for finding in _estimators(view)],
        "peers": [*peer_findings(table)],
    }


def _rare_draws(table: pd.DataFrame) -> Iterator[Statement]:
    if len(rare := table[table.metric == "rare_share"].drop_duplicates("cell")):
        details = [f"“{row.cell}”: {row.note}" for row in rare.itertuples()]
        yield Statement(
            f"Rare draws matter to the variance in {counted(len(rare), 'cell')}.", WEIGHTED, details
        )


def _mismatches(table: pd.DataFrame) -> Iterator[Statement]:
    if rows := to_rows(table[(table.metric == "implements_z") & (table.value.abs() > MATCH_LIMIT)]):
        details = [f"“{row['cell']}”: {mismatch_detail(row)}" for row in rows[:10]]
        yield Statement("A function is not the estimator that it implements.", details=details, alarm=True)


def _output(table: pd.DataFrame) -> Iterator[Statement]:
    if len(checked := table[table.metric == "output_variance"]):
        error = (checked.se / checked.value.where(checked.value > 0)).median()
        text = (
            f"In {counted(len(checked), 'cell')}, the timed code's own output was finite and had the "
            "reference's mean and variance."
        )
        if error > 0:
            text += (
                f" In the median cell, a variance would have had to be off by about {6 * error:.0%} to show."
            )
        yield Statement("What was timed was checked.", text)


def _start(table: pd.DataFrame) -> Iterator[Statement]:
    rows = table[table.metric.isin(["import_seconds", "compile_seconds"])]
    if len(rows):
        waits = (
            rows.groupby(["backend", "cell"], sort=False).value.sum().groupby("backend", sort=False).median()
        )
        text = listed([f"{duration(seconds)} on {backend}" for backend, seconds in waits.items()])
        yield Statement("Time to the first gradient.", f"With import and compilation, it takes {text}.")


def _estimators(view: SweepView) -> Iterator[Statement]:
    if not view.is_ranking:
        return
    ranked, facets = ranking(view)
    details = []
    for title, rows in grouped(ranked[~(ranked.bias_z > BIAS_LIMIT)], facets):
        verdicts = []
        for column, words in (("value", "variance"), ("product", "variance × time")):
            if rows[column].notna().any():
                near = leaders(rows, column)
                verdicts.append(
                    f"least {words}: {listed(list(near.who))}{' (a tie)' if len(near) > 1 else ''}"
                    + (", but heavy tails leave that in doubt" if near.heavy_tails.any() else "")
                )
        details.append(f"{title}{title and ' – '}{'; '.join(verdicts)}.")
    yield Statement(f"{view.name}: the best unbiased estimators.", details=details)


def _schemes(view: SweepView) -> Iterator[Statement]:
    if view.compares_schemes and len(gain := gains(view)):
        details = [
            f"{label('sampling', s)}: {span(rows.gain, 3)} times."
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
        text += f" standard errors from the truth (the limit is {BIAS_LIMIT:g})."
        reach, esn = (
            table[table.metric == name].groupby("cell").value.first() for name in ("detectable_bias", "esn")
        )
        if not math.isnan(share := (reach / np.sqrt(esn.where(esn > 0))).median()):
            size = f"{number(100 * share, 2)}% of a typical gradient's length"
            text += f" In the median test, a bias of {size} would have shown."
        yield Statement("No bias was found", text)
    if len(untested := table[table.metric == "no_bias_test"]):
        reasons = [reason for reason in untested.note.unique() if reason]
        yield Statement(
            f"There is no verdict on bias in {counted(len(untested), 'cell')}.", " ".join(reasons)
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
            details += [
                reason for reason in rows.note.unique() if "Install" in reason and rows.note.nunique() > 1
            ]
            yield Statement(
                f"{counted(len(rows), 'cell')} {verb}.",
                rows.note.iloc[0] if rows.note.nunique() == 1 else "The reasons are at the end of the page.",
                details,
                outcome == "failed",
            )
    if len(heavy := table.cell[(table.metric == "heavy_tails") & (table.value > 0)]):
        text = (
            "Rare large draws carry much of the variance there, so it is probably too small, its error bar "
            "cannot be trusted, and it is not judged against bounds or for bias."
        )
        yield Statement(f"The gradient has heavy tails in {counted(len(heavy), 'cell')}.", text, [*heavy])
    if len(params := table[table.metric == "params"].drop_duplicates(["data", "at", "note"])):
        details = [f"{label('data', r.data)} {label('at', r.at)}: {r.note}" for r in params.itertuples()]
        yield Statement("The model has param sites.", "The variances are at these values.", details)
    warnings = table.note[table.metric == "warning"].unique()
    if others := [text for text in warnings if not text.startswith(HEAVY_TAILS)]:
        yield Statement("Warnings.", details=others)
