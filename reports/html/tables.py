"""These functions make a report's tables."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from gradnoise.estimators.profiling.bias import BIAS_LIMIT

from ..results.backend_verdict import OUTCOMES
from ..results.bound_checks import bound_ratios
from ..wording import duration, listed, measured_variance, number, span, with_error
from .backend_wording import interval
from .content import Table
from .rankings import gains, ranking
from .sweeps import COSTS, FIT_OPTIONS, SweepView, cost_topic, grouped, short

_STATUS_MARKS = {"proved": "", "unproved": " †", "worst-case": " ‡"}
_MEASURED = {"variance": "variance", "variance_m": "in m", "variance_C": "in C", "esn": "squared norm"}
_START = {
    "first_step_seconds": "first step, with compiling",
    "import_seconds": "import",
    "compile_seconds": "compile and first call",
}


def sweep_tables(view: SweepView) -> Iterator[Table]:
    metrics, topic = set(view.rows.metric), "estimators" if view.is_ranking else "noise"
    if view.is_ranking:
        yield _ranking(view)._replace(topic=topic)
    if view.compares_schemes and len(gain := gains(view)):
        yield _gains(view, gain)._replace(topic=topic)
    if "variance" in metrics:
        yield _variances(view)._replace(topic=topic)
    if "elbo" in metrics:
        yield _elbos(view)._replace(topic=topic)
    if "training_gap" in metrics:
        yield _training(view)._replace(topic="estimators")
    if metrics & {"pareto_k", "sd_ratio"}:
        yield from (each._replace(topic="accuracy") for each in _accuracy(view) if each.rows)
    if view.contests:
        yield _verdicts(view)._replace(topic="backends")
    for metric, title in ({name: text for name, (text, _) in COSTS.items()} | _START).items():
        if metric in metrics:
            yield _costs(view, metric, title)._replace(topic=cost_topic(view, metric))


def _elbos(view: SweepView) -> Table:
    keys = [name for name in view.swept if name in FIT_OPTIONS]
    cells = [
        [*_where(row, keys), with_error(row.value, row.se) if row.se else f"{row.value:,.3f}"]
        for row in _each(view.metric("elbo").drop_duplicates(keys or ["data"]))
    ]
    return Table(f"{view.name}: ELBO", [*keys, "ELBO (nats)"], cells, "A value with no ± is exact.")


def _training(view: SweepView) -> Table:
    sizes = view.metric("training_step_size").set_index("cell").value
    rows = [
        [*_where(row, view.swept), with_error(row.value, row.se), number(sizes.get(row.cell, np.nan))]
        for row in _each(view.metric("training_gap"))
    ]
    return Table(f"{view.name}: after training", [*view.swept, "best ELBO − ELBO (nats)", "step size"], rows)


def _accuracy(view: SweepView) -> Iterator[Table]:
    shapes = [
        [*_where(row, view.swept), with_error(row.value, row.se)] for row in _each(view.metric("pareto_k"))
    ]
    yield Table(f"{view.name}: Pareto k̂", [*view.swept, "k̂"], shapes)
    ratios = {(row.cell, row.name): row for row in _each(view.metric("sd_ratio"))}
    errors = [
        [
            *_where(row, view.swept),
            row.name,
            *(with_error(x.value, x.se) for x in (row, ratios[row.cell, row.name])),
        ]
        for row in _each(view.metric("mean_error"))
    ]
    header = [*view.swept, "parameter", "error of the mean", "standard deviation"]
    note = "Both are in units of the reference's standard deviation."
    yield Table(f"{view.name}: against the reference", header, errors, note)


def _verdicts(view: SweepView) -> Table:
    keys = view.besides("backend")
    names = sorted({each.name for _, verdict in view.contests for each in verdict.times})
    rows = []
    for options, verdict in view.contests:
        ratios = {each.name: interval(each.to_fastest) for each in verdict.times[1:] if each.to_fastest}
        ratios[verdict.best.name], steps = "1", verdict.pays_after(verdict.best)
        who = listed([each.name for each in verdict.fastest])
        rows.append(
            [
                *_where(options, keys),
                f"{who}: {OUTCOMES[verdict.outcome]}",
                *(ratios.get(name, "–") for name in names),
                with_error(*steps) if steps else "–",
            ]
        )
    header = [*keys, "verdict", *names, "compiling pays after steps"]
    note = "Each backend's time per step ÷ the fastest's, with a 95% interval across processes."
    return Table(f"{view.name}: fastest backend", header, rows, note)


def _each(rows: pd.DataFrame) -> Iterator[Any]:
    return rows.itertuples(index=False)


def _where(row: Any, options: list[str]) -> list[str]:
    return [
        short(option, row[option] if isinstance(row, pd.Series) else getattr(row, option))
        for option in options
    ]


def _measured(row: Any, heavy_cells: set[str]) -> str:
    is_doubtful = row.cell in heavy_cells and row.metric.startswith(("variance", "esn"))
    return measured_variance(row.value, row.se, is_doubtful)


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
                _measured(m, view.heavy_cells) if (m := measured.get((row.cell, metric))) else "–"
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
            "† unproved; ‡ the worst case over all targets that are as smooth, and no floor for this one."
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
                    _measured(row, view.heavy_cells),
                    span([np.nan_to_num(row.floor), row.ceiling], 4) if row.ceiling >= 0 else "–",
                    number(row.first),
                    *timed,
                    bias,
                ]
            )
    header = [
        *facets,
        "estimator",
        "variance",
        "proved",
        "rank",
        "time",
        "variance × seconds",
        "rank",
        "bias (standard errors)",
    ]
    note = "Estimates ± one standard error. Neighbouring ranks whose errors overlap are a tie."
    return Table(f"{view.name}: ranking", header, rows, note)


def _costs(view: SweepView, metric: str, title: str) -> Table:
    costs, column = view.metric(metric), "name" if view.is_peers else "backend"
    keys, names = view.besides("backend"), list(dict.fromkeys(costs[column]))
    rows = []
    for _, part in grouped(costs, keys):
        cells = {
            getattr(r, column): number(r.value / 1e6) if metric == "memory_bytes" else duration(r.value, r.se)
            for r in _each(part)
        }
        rows.append([*_where(next(_each(part)), keys), *(cells.get(name, "–") for name in names)])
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
