"""How noisy is the gradient, and what drives that?"""

import math
import statistics

import pandas as pd

from ...options.config import MODEL_OPTIONS, OPTIONS
from ...options.problems import GENERATED
from ...wording import listed, number
from .. import figures
from ..content import Answer
from ..sweeps import POINT_NAMES, SweepView, grouped, label

QUESTION = "How noisy is the gradient, and what drives that?"
DRIVERS = {
    "dim": "dimension",
    "base": "base distribution",
    "sampling": "subsampling scheme",
    "family": "family",
    "particles": "number of particles",
    "batch_size": "batch size",
    "rows": "number of rows",
    "at": "point of the fit",
}


def how_noisy(views: list[SweepView]) -> Answer | None:
    views = [view for view in views if len(view.metric("variance"))]
    if not views:
        return None
    spans = {option: found for option in DRIVERS if (found := _spans(views, option))}
    spans = dict(sorted(spans.items(), key=lambda item: -statistics.median(item[1])))
    size = _size(pd.concat([view.metric("variance", "esn") for view in views]))
    if not spans:
        return Answer("noise", QUESTION, size, "Nothing that drives it was varied.")
    (first, most), *rest = (
        (DRIVERS[option], number(statistics.median(own), 2)) for option, own in spans.items()
    )
    headline = f"The {first} changes the variance{' most,' if rest else ''} typically by {most}×."
    others = (
        f"Next comes {', then '.join(f'the {name} ({factor}×)' for name, factor in rest)}. " if rest else ""
    )
    chart = {_with_range(views, option): own for option, own in spans.items()}
    text = f"{others}{size}"
    return Answer(
        "noise", QUESTION, headline, text, lambda: figures.ratio_chart(chart, "largest variance ÷ smallest")
    )


def _spans(views: list[SweepView], option: str) -> list[float]:
    """The largest variance ÷ the smallest as this option alone varies, for each choice of the others."""
    spans = []
    for view in (view for view in views if option in view.swept):
        for _, rows in grouped(view.metric("variance").query("value > 0"), view.besides(option)):
            if rows[option].nunique() > 1:
                spans.append(rows.value.max() / rows.value.min())
    return spans


def _with_range(views: list[SweepView], option: str) -> str:
    values = pd.concat([view.metric("variance") for view in views if option in view.swept])
    if option == "sampling" and values.batch_size.nunique() == 1:
        return f"subsampling, in batches of {values.batch_size.iloc[0]}"
    if option in ("dim", "particles", "batch_size", "rows"):
        return f"{DRIVERS[option]}, from {values[option].min():,} to {values[option].max():,}"
    return DRIVERS[option]


def _size(rows: pd.DataFrame) -> str:
    """The variance of the plainest cell at the start and at the fit, on the data that were measured most."""
    norms = rows[rows.metric == "esn"].groupby("cell").value.first()
    cells = rows[rows.metric == "variance"]
    real = cells[~cells.data.isin(GENERATED)]
    cells = real if len(real) else cells
    cells = cells[cells.data == cells.data.value_counts().sort_index().idxmax()]
    plain = ("base", "sampling", "family", "particles")
    unusual = sum(cells[name] != OPTIONS[name].default for name in plain)
    cells = cells.assign(unusual=unusual).sort_values("unusual", kind="stable")
    first = cells.iloc[0]
    alike = [*MODEL_OPTIONS, *plain]
    cells = cells[(cells[alike].map(str) == first[alike].map(str)).all(axis=1)].drop_duplicates("at")
    ends = cells[cells["at"].isin(POINT_NAMES)].sort_values("at", ascending=False)
    parts = []
    for _, cell in (ends if len(ends) else cells.head(1)).iterrows():
        part = f"{_rounded(cell.value, cell.se)} {label('at', cell['at'])}"
        signal = norms.get(cell.cell, math.nan) - cell.value
        if (
            cell["at"] == "start" and signal > 20 * cell.value / cell.draws
        ):  # the mean stands clear of its error
            part += (
                f", where the noise is {number(math.sqrt(cell.value / signal), 2)} times the gradient's "
                "length,"
            )
        parts.append(part)
    setting = [label(name, first[name]) for name in plain if first[name] != OPTIONS[name].default]
    where = ", ".join([label("data", first.data), *setting])
    return f"On {where}, the variance is {listed(parts).rstrip(',')}."


def _rounded(value: float, se: float) -> str:
    digits = f"{float(f'{value:.3g}'):,.0f}" if 1e7 <= value < 1e12 else number(value)
    return f"{digits} (± {number(100 * se / value, 1)}%)" if value else digits
