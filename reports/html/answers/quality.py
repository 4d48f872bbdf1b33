"""Is the fit any good, and what does the non-centred form of eight schools gain?"""

import math
from functools import partial
from typing import Any

import pandas as pd

from gradnoise.estimators.fitting.coverage import POOR, Coverage

from ...results.schema import NOT_CONVERGED
from ...wording import counted, listed, measured_variance, number, with_error
from .. import figures
from ..content import Answer
from ..sweeps import SweepView, label, short

FORMS = {"eight-schools-centred": "centred", "eight-schools-non-centred": "non-centred"}
SAME_Q = ["family", "base", "rescale"]


def fit_quality(views: list[SweepView]) -> list[Answer]:
    judged = [view for view in views if len(view.metric("pareto_k"))]
    if not judged:
        return []
    table = pd.concat([view.rows for view in views], ignore_index=True)
    return [_any_good(judged[0]), *filter(None, [_non_centred(table)])]


def _any_good(view: SweepView) -> Answer:
    shapes = view.metric("pareto_k")
    unconverged = int((shapes.status == NOT_CONVERGED).sum())
    shapes = shapes[shapes.status != NOT_CONVERGED]
    verdicts = [Coverage(k, se).verdict for k, se in zip(shapes.value, shapes.se, strict=True)]
    poor, unclear = verdicts.count("poor"), verdicts.count("unclear")
    headline = f"q is a poor fit in {poor} of {counted(len(shapes), 'case')}."
    if not poor:
        headline = "No fit is shown to be poor." if verdicts else "There is no verdict."
    text = f"A poor fit has a Pareto k̂ above {POOR}."
    if unclear:
        text += f" In {counted(unclear, 'case')} it is too near that to tell."
    if unconverged:
        text += f" In {counted(unconverged, 'case')} q is not a converged fit, so it is not judged."
    if len(ratios := view.metric("sd_ratio")):
        worst, errors = ratios.loc[ratios.value.idxmin()], view.metric("mean_error").value.abs()
        where = ", ".join(label(name, worst[name]) for name in view.swept)
        text += (
            f" Against the references, no mean is off by more than {math.ceil(100 * errors.max()) / 100:.2f} "
            f"standard deviations, and q's own go down to {number(worst.value, 2)} of the truth "
            f"({worst['name']} in {where})."
        )
    rows = shapes.assign(row=[short(view.axis, value) for value in shapes[view.axis]])
    if verdicts and (others := view.others()):
        text += f" The picture has a dot for each {listed(others)}."
    picture = partial(_picture, rows, "pareto_k") if verdicts else None
    return Answer("accuracy", "Is the fit any good?", headline, text, picture)


def _picture(rows: pd.DataFrame, metric: str) -> Any:
    return figures.accuracy_picture(rows, metric, "row")


def _non_centred(table: pd.DataFrame) -> Answer | None:
    fitted = table[table.data.isin(FORMS) & (table["at"] == "fit")]
    for _, rows in fitted.groupby(SAME_Q, sort=False):
        spreads = rows[rows.metric == "sd_ratio"]
        pairs = {
            "k": _pair(rows[rows.metric == "pareto_k"]),
            "tau": _pair(spreads[spreads.name == "tau"]),
            "elbo": _pair(rows[rows.metric == "elbo"]),
        }
        if not (pairs["k"] and pairs["tau"]):
            continue
        tau, k = ([number(row.value, 2) for row in pairs[name]] for name in ("tau", "k"))
        headline = f"q's spread in tau goes from {tau[0]} of the truth to {tau[1]}."
        changes = [f"Pareto k̂ goes from {k[0]} to {k[1]}"]
        if elbo := pairs["elbo"]:
            gain = elbo[1].value - elbo[0].value, math.hypot(elbo[0].se, elbo[1].se)
            changes.append(f"the ELBO changes by {'+' if gain[0] > 0 else ''}{with_error(*gain)} nats")
        text = f"On eight schools, with the {rows.family.iloc[0]} family, {listed(changes)}.{_noise(rows)}"
        shown = spreads.assign(row=spreads.data.map(FORMS)).drop_duplicates(["data", "name"])
        return Answer(
            "accuracy",
            "What does the non-centred form gain?",
            headline,
            text,
            partial(_picture, shown, "sd_ratio"),
        )
    return None


def _noise(rows: pd.DataFrame) -> str:
    variances = rows[rows.metric == "variance"]
    for _, own in variances.groupby(
        ["sweep", "estimator", "particles", "sampling", "coordinates"], sort=False
    ):
        if pair := _pair(own):
            heavy = rows[(rows.metric == "heavy_tails") & rows.cell.isin(own.cell)].value.any()
            before, after = (measured_variance(row.value, row.se, heavy) for row in pair)
            doubt = ", though heavy tails make such figures uncertain" if heavy else ""
            return (
                f" The variance of {own.estimator.iloc[0]} at the fit goes from {before} to {after}{doubt}."
            )
    return ""


def _pair(rows: pd.DataFrame) -> list[pd.Series]:
    """The centred form's row and the non-centred one's, or nothing unless there are both."""
    found = [rows[rows.data == name] for name in FORMS]
    return [own.iloc[0] for own in found] if all(map(len, found)) else []
