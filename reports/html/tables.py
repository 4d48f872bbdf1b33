"""The page's tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gradnoise.estimators.measuring.bias import BIAS_LIMIT

from ..results.bound_checks import bound_ratios
from ..wording import duration, number, with_error
from .content import Table
from .rankings import gains, is_ranking, ranking
from .sweeps import COSTS, FIT_OPTIONS, SweepView, fastest, grouped, short

_STATUS_MARKS = {"proved": "", "unproved": " †", "worst-case": " ‡"}
_MEASURED = {"variance": "variance", "variance_m": "in m", "variance_C": "in C", "esn": "squared norm"}
_START = {"import_seconds": "import", "compile_seconds": "compile and first call"}
_TIES = "Medians ± one standard error. Times within 15%, or within two standard errors, are a tie."


def sweep_tables(view: SweepView) -> Iterator[Table]:
    metrics = set(view.rows.metric)
    if is_ranking(view):
        yield _ranking(view)
    if view.compares_schemes and len(gain := gains(view)):
        yield _gains(view, gain)
    if "variance" in metrics:
        yield _variances(view)
    if "elbo" in metrics:
        keys = [name for name in view.swept if name in FIT_OPTIONS]
        cells = [
            [*_where(row, keys), with_error(row.value, row.se) if row.se else f"{row.value:,.3f}"]
            for row in _each(view.metric("elbo").drop_duplicates(keys or ["data"]))
        ]
        yield Table(f"{view.name}: ELBO", [*keys, "ELBO (nats)"], cells, "A value with no ± is exact.")
    for metric, title in ({name: text for name, (text, _) in COSTS.items()} | _START).items():
        if metric in metrics:
            yield _costs(view, metric, title)


def _each(rows: pd.DataFrame) -> Iterator[Any]:
    return rows.itertuples(index=False)


def _where(row: Any, options: list[str]) -> list[str]:
    return [short(option, getattr(row, option)) for option in options]


def _variances(view: SweepView) -> Table:
    measured = {(row.cell, row.metric): row for row in _each(view.metric(*_MEASURED))}
    columns = [metric for metric in _MEASURED if (view.rows.metric == metric).any()]
    exact = view.metric("exact").query("of == 'variance'").set_index("cell").value.to_dict()
    checked = bound_ratios(view.rows).query("of == 'variance'")
    ratios = {(row.cell, row.name): number(row.ratio) + _STATUS_MARKS[row.status] for row in _each(checked)}
    names = list(dict.fromkeys(checked.sort_values(["side", "ratio"]).name))
    rows = [
        [
            *_where(row, view.swept),
            *(
                with_error(m.value, m.se) if (m := measured.get((row.cell, metric))) else "–"
                for metric in columns
            ),
            number(exact.get(row.cell, np.nan), 5),
            *(ratios.get((row.cell, name), "–") for name in names),
        ]
        for row in _each(view.metric("variance"))
    ]
    note = "Estimates ± one standard error."
    if names:
        note += (
            " The last columns give each bound ÷ the measured variance. A bound is proved unless marked: "
            "† unproved; ‡ a floor for the worst model that is as smooth, not for this one."
        )
    note = " ".join([note, *view.metric("no_bounds").note.unique()])
    return Table(
        f"{view.name}: variance",
        [*view.swept, *map(_MEASURED.__getitem__, columns), "exact variance", *names],
        rows,
        note,
    )


def _gains(view: SweepView, gain: pd.DataFrame) -> Table:
    keys, schemes = [*view.others("sampling"), "at"], list(dict.fromkeys(gain.sampling))
    points = list(dict.fromkeys(gain["at"]))
    gain = gain[gain["at"].isin({points[0], points[len(points) // 2], points[-1]})]
    rows = []
    for _, part in grouped(gain, keys):
        by_scheme = {
            r.sampling: with_error(r.gain, r.gain_se) if r.gain_se else number(r.gain) for r in _each(part)
        }
        rows.append([*_where(next(_each(part)), keys), *(by_scheme.get(scheme, "–") for scheme in schemes)])
    note = "The variance under uniform sampling ÷ that under each scheme. A value with no ± is exact."
    return Table(f"{view.name}: gain over uniform", [*keys, *schemes], rows, note)


def _ranking(view: SweepView) -> Table:
    ranked, facets = ranking(view)
    rows = []
    for _, part in grouped(ranked, facets):
        part = part.assign(first=part.value.rank(method="min"), second=part["product"].rank(method="min"))
        for row in _each(part.sort_values(["second", "first"])):
            timed = ["–"] * 3
            if pd.notna(row.seconds):
                clock = f"{duration(row.seconds, row.seconds_se)} ({row.timed_on})"
                timed = [clock, with_error(row.product, row.product_se), number(row.second)]
            bias = (
                "–"
                if pd.isna(row.bias_z)
                else f"{'BIASED' if row.bias_z > BIAS_LIMIT else 'none found'} ({row.bias_z:.1f})"
            )
            rows.append(
                [
                    *_where(row, facets),
                    row.who,
                    with_error(row.value, row.se),
                    number(row.first),
                    *timed,
                    bias,
                ]
            )
    header = [
        *facets,
        "estimator",
        "variance",
        "rank",
        "time",
        "variance × seconds",
        "rank",
        "bias (standard errors)",
    ]
    note = "Estimates ± one standard error. Neighbouring ranks whose errors overlap are a tie."
    return Table(f"{view.name}: ranking", header, rows, note)


def _costs(view: SweepView, metric: str, title: str) -> Table:
    costs = view.metric(metric)
    column = "name" if (costs.name != "").any() else "backend"
    keys, names = [name for name in view.swept if name != "backend"], list(dict.fromkeys(costs[column]))
    timed, rows = metric != "memory_bytes", []
    for _, part in grouped(costs, keys):
        cells = {
            getattr(r, column): duration(r.value, r.se) if timed else number(r.value / 1e6)
            for r in _each(part)
        }
        winners, _ = fastest(part, column)
        verdict = "–" if len(part) == 1 else winners[0] if len(winners) == 1 else "tie: " + ", ".join(winners)
        row = [*_where(next(_each(part)), keys), *(cells.get(name, "–") for name in names)]
        rows.append([*row, verdict] if timed else row)
    if timed:
        return Table(f"{view.name}: {title}", [*keys, *names, "fastest"], rows, _TIES)
    return Table(f"{view.name}: {title}", [*keys, *names], rows)


def skipped_table(table: pd.DataFrame) -> Table:
    rows = []
    for (outcome, reason), part in table[table.outcome != "ok"].groupby(["outcome", "note"], sort=False):
        more = f"; and {len(part) - 2} more, all in the CSV" if len(part) > 2 else ""
        rows.append([outcome, len(part), reason, "; ".join(part.cell[:2]) + more])
    return Table("Skipped and failed cells", ["outcome", "cells", "reason", "which"], rows)


def machine_table(table: pd.DataFrame) -> Table:
    columns = ["machine", "hardware", "versions"]
    if (table.commit != "").any():
        columns, table = [*columns, "commit"], table.assign(commit=table.commit.str[:10])
    latest = table.groupby(columns, sort=False).date.max().reset_index()
    return Table("Machine and versions", list(latest.columns), latest.to_numpy().tolist())
