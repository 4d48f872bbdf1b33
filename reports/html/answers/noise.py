"""How noisy is the gradient, and what drives that?"""

import math
import statistics

import pandas as pd

from ...options.config import MODEL_OPTIONS, OPTIONS
from ...options.problems import GENERATED
from ...wording import measured_variance, number
from .. import figures
from ..content import Answer
from ..plain_words import how_much
from ..sweeps import POINT_NAMES, SweepView, label

QUESTION = "How noisy is the gradient, and what drives that?"
DRIVERS = {
    "dim": "dimension",
    "base": "base distribution",
    "sampling": "subsampling scheme",
    "family": "family",
    "particles": "number of particles",
    "batch_size": "batch size",
    "rows": "number of rows",
    "coordinates": "choice of coordinates",
    "at": "stage of the fit",
}
HOW_IT_IS_DRAWN = (
    "estimator",
    "base",
    "sampling",
    "batch_size",
    "family",
    "particles",
    "noise",
    "coordinates",
)


def how_noisy(views: list[SweepView]) -> Answer | None:
    views = [view for view in views if len(view.metric("variance"))]
    if not views:
        return None
    spans = {option: found for option in DRIVERS if (found := _spans(views, option))}
    spans = dict(sorted(spans.items(), key=lambda item: -statistics.median(item[1])))
    heavy = {cell for view in views for cell in view.heavy_cells}
    size = _size(pd.concat([view.metric("variance", "esn") for view in views]), heavy)
    if not spans:
        headline, _, text = size.partition(" That is ")
        return Answer("noise", QUESTION, headline, text and f"That is {text}")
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
    tables = [(view.metric("variance"), view.besides(option)) for view in views if option in view.swept]
    if option == "at":  # the start and the fit may be in different sweeps
        tables = [
            (
                _without_unused_batches(pd.concat([view.metric("variance") for view in views])),
                [*MODEL_OPTIONS, *HOW_IT_IS_DRAWN],
            )
        ]
    spans = []
    for table, others in tables:
        positive = table.query("value > 0")
        keys = [positive[name].map(str) for name in others]
        for _, rows in positive.groupby(keys) if keys else [("", positive)]:
            if rows[option].nunique() > 1:
                spans.append(rows.value.max() / rows.value.min())
    return spans


def _without_unused_batches(cells: pd.DataFrame) -> pd.DataFrame:
    """A sweep over schemes gives its batch size to the full batch too, where it means nothing."""
    return cells.assign(
        batch_size=cells.batch_size.mask(cells.sampling == "full", OPTIONS["batch_size"].default)
    )


def _with_range(views: list[SweepView], option: str) -> str:
    sweeps = [view.metric("variance") for view in views if option in view.swept]
    if option == "sampling" and len(sizes := pd.concat(sweeps).batch_size.unique()) == 1:
        return f"subsampling, in batches of {sizes[0]}"
    if option in ("dim", "particles", "batch_size", "rows"):
        low, high = (
            " or ".join(f"{end:,}" for end in sorted({pick(rows[option]) for rows in sweeps}))
            for pick in (min, max)
        )
        return f"{DRIVERS[option]}, {low} to {high}"
    return DRIVERS[option]


def _size(rows: pd.DataFrame, heavy_cells: set[str]) -> str:
    """The variance of the plainest cell at the start and at the fit, on the data that were measured most."""
    norms = rows[rows.metric == "esn"].groupby("cell").value.first()
    cells = _without_unused_batches(rows[rows.metric == "variance"])
    real = cells[~cells.data.isin(GENERATED)]
    cells = real if len(real) else cells
    cells = same_data = cells[cells.data == cells.data.value_counts().sort_index().idxmax()]
    unusual = sum(cells[name] != OPTIONS[name].default for name in HOW_IT_IS_DRAWN)
    cells = cells.assign(unusual=unusual).sort_values("unusual", kind="stable")
    first = cells.iloc[0]
    alike = [*MODEL_OPTIONS, *HOW_IT_IS_DRAWN]
    cells = cells[(cells[alike].map(str) == first[alike].map(str)).all(axis=1)].drop_duplicates("at")
    ends = cells[cells["at"].isin(POINT_NAMES)].sort_values("at", ascending=False)
    (_, cell), *later = (ends if len(ends) else cells.head(1)).iterrows()
    named = [name for name in MODEL_OPTIONS if name != "data" and same_data[name].map(str).nunique() > 1]
    named += ["dim"] if first.data in GENERATED else []
    named += [name for name in HOW_IT_IS_DRAWN if first[name] != OPTIONS[name].default]
    where = ", ".join(label(name, first[name]) for name in dict.fromkeys(["data", *named]))
    sentences = [
        f"On {where}, the variance is {_rounded(cell, heavy_cells)} {label('at', cell['at'])}.",
        how_much(cell.value, norms.get(cell.cell, math.nan), cell.draws),
        *(f"{label('at', x['at']).capitalize()} it is {_rounded(x, heavy_cells)}." for _, x in later),
    ]
    return " ".join(filter(None, sentences))


def _rounded(row: pd.Series, heavy_cells: set[str]) -> str:
    value, se = row.value, row.se
    if row.cell in heavy_cells:
        return measured_variance(value, se, heavy_tails=True)
    digits = f"{float(f'{value:.3g}'):,.0f}" if 1e7 <= value < 1e12 else number(value)
    return f"{digits} (± {number(100 * se / value, 1)}%)" if value and math.isfinite(se) else digits
