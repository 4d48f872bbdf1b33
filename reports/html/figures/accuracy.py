"""How near each q is to its posterior."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gradnoise.estimators.fitting.coverage import POOR

from ...results.schema import NOT_CONVERGED
from ..content import CaptionedFigure
from ..sweeps import SweepView, grouped, short
from .style import GUIDE, literal_text, log_ticks, panel_figure, series_styles, small_figure, text_inches

# By metric: the panel's title, its axis, and where a perfect fit lies or, for k̂, the limit.
PANELS = {
    "pareto_k": ("Does q cover the posterior?", "Pareto k̂", POOR),
    "mean_error": ("Error of each mean", "in reference standard deviations", 0.0),
    "sd_ratio": ("Each standard deviation", "q's ÷ the reference's", 1.0),
}
CAPTION = f"A k̂ beyond the dashed line at {POOR} is a poor fit."
WITH_REFERENCE = (
    " In the other panels each dot is a parameter, on its own scale, and the line is a perfect fit. "
    "A row with no dots has no reference."
)


def accuracy_figure(view: SweepView) -> CaptionedFigure:
    rows = view.metric(*PANELS)
    metrics = [metric for metric in PANELS if (rows.metric == metric).any()]
    places = {value: place for place, value in enumerate(dict.fromkeys(rows[view.axis]))}
    labels = [literal_text(short(view.axis, value), 14) for value in places]
    series = dict(grouped(rows.assign(place=rows[view.axis].map(places)), view.others()))
    styles = {name: style | {"linestyle": ""} for name, style in series_styles([*series]).items()}
    panels = [partial(_dots, series, styles, labels, metric) for metric in metrics]
    unjudged = [
        ", ".join(short(name, row[name]) for name in dict.fromkeys([view.axis, *view.others()]))
        for _, row in rows[rows.status == NOT_CONVERGED].iterrows()
    ]
    caption = CAPTION
    if unjudged:
        caption += f" Where q is not a converged fit, k̂ is no verdict either way: {'; '.join(unjudged)}."
    caption += WITH_REFERENCE * (len(metrics) > 1) + view.setting()
    legend = (styles if len(series) > 1 else {}) | {f"k̂ = {POOR}, or a perfect fit": GUIDE}
    left, height = max(map(text_inches, labels)) + 0.3, max(0.42 * len(labels), 1.5)
    return panel_figure(view.name, caption, panels, legend, left=left, height=height)


def accuracy_picture(rows: pd.DataFrame, metric: str, by: str) -> Figure:
    """One panel, for an answer, with a line of dots for each value of the column `by`."""
    places = {value: place for place, value in enumerate(dict.fromkeys(rows[by]))}
    labels = [literal_text(value, 26) for value in places]
    series, styles = {"": rows.assign(place=rows[by].map(places))}, series_styles([""])
    draw = partial(_dots, series, {"": styles[""] | {"linestyle": ""}}, labels, metric)
    return small_figure(draw, max(map(text_inches, labels)) + 0.2, above=0.3)


def _dots(
    series: dict[str, pd.DataFrame], styles: dict[str, Any], labels: list[str], metric: str, ax: Axes
) -> None:
    title, x_label, mark = PANELS[metric]
    shown = [mark]
    for number, (name, rows) in enumerate(series.items()):
        rows = rows[rows.metric == metric]
        y = rows.place + 0.6 * ((number + 0.5) / len(series) - 0.5)
        error = 2 * rows.se if metric == "pareto_k" else None
        ax.errorbar(rows.value, y, xerr=error, markersize=4.5, alpha=0.8, linewidth=0.8, **styles[name])
        shown += [*rows.value]
    ax.axvline(mark, zorder=0.9, **GUIDE)
    if metric == "sd_ratio":
        ax.set(xscale="log", xlim=(max(np.min(shown), 1e-12) / 1.3, np.max(shown) * 1.3))
        log_ticks(ax.xaxis)
    ax.set_yticks(range(len(labels)), labels)
    ax.set(title=title, xlabel=x_label, ylim=(len(labels) - 0.5, -0.5))
