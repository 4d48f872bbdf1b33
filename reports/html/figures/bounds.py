"""One panel of measurements between their bounds: the few that matter most, or every one."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Polygon

from gradnoise.estimators.models.likelihoods import QUADRATIC_MODELS

from ...results.bound_checks import brackets
from .axes import XAxis, draw_estimates
from .style import Legend

MEASURED: dict[str, Any] = {"color": "black", "marker": "o", "markersize": 4.5}
QUANTITIES = {"variance": "variance", "esn": "expected squared norm"}
BAND, BAND_EDGE = "#c6dbef", "#4a86b8"
BAND_LEGEND = {"the tightest proved range": {"color": BAND, "linewidth": 9, "solid_capstyle": "butt"}}
NARROW = 1.02  # ceiling ÷ floor
PAPER: dict[str, dict[str, Any]] = {
    "paper_upper": {"color": "#a50f3c", "marker": "v"},
    "paper_lower": {"color": "#8a7300", "marker": "x"},
}
PAPER_LABELS = {"paper_upper": "the paper's upper bound", "paper_lower": "worst case over all targets"}
BOUND_COLOURS = {
    "scalar": "#949494",
    "matrix": "#8c564b",
    "matrix-published": "#e377c2",
    "mean-field": "#5254a3",
    "local-ceiling": "#8e44ad",
    "tuned-ceiling": "#a50f3c",
    "series-ceiling": "#009e73",
    "series-floor": "#009e73",
    "local-floor": "#56b4e9",
    "convexity-floor": "#c9a400",
    "worst-case": "#6b8e23",
}


# Bounds that often coincide, with each other or with the measurement, stand a little apart.
ASIDE = {
    **dict.fromkeys(["matrix", "local-floor"], -0.3),
    **dict.fromkeys(["local-ceiling", "series-floor", "mean-field"], -0.15),
    **dict.fromkeys(["matrix-published", "series-ceiling", "paper_upper"], 0.15),
    **dict.fromkeys(["tuned-ceiling", "worst-case", "paper_lower"], 0.3),
}


def _shown_bounds(rows: pd.DataFrame) -> pd.DataFrame:
    """For a quadratic model, the published bound and the brackets would only repeat other marks."""
    bounds = rows[(rows.metric == "bound") & (rows.value > 0)]
    repeats = bounds.name.isin(
        ["matrix-published", "local-ceiling", "local-floor", "series-ceiling", "series-floor"]
    )
    repeats &= bounds.model.isin(QUADRATIC_MODELS)
    return bounds[~repeats]


def _style(name: str, side: str, status: str, joined: bool) -> dict[str, Any]:
    colour, proved = BOUND_COLOURS.get(name, "#555555"), status == "proved"
    return {
        "color": colour,
        "marker": "x" if name == "worst-case" else "v" if side == "upper" else "^",
        "markersize": 4.5 if joined else 6.5,
        "markerfacecolor": colour if proved else "none",
        "markeredgecolor": colour,
        "markeredgewidth": 0.9,
        "linewidth": 1.1,
        "linestyle": ("-" if proved else "--") if joined else "",
    }


def every_bound_legend(rows: pd.DataFrame, axis: XAxis) -> dict[str, dict[str, Any]]:
    legend: dict[str, dict[str, Any]] = {"measured": {**MEASURED, "linestyle": "-" if axis.ordered else ""}}
    kinds = set(_shown_bounds(rows)[["name", "side", "status"]].itertuples(index=False, name=None))
    for name, side, status in sorted(kinds, key=lambda kind: (kind[1] == "lower", kind)):
        text = PAPER_LABELS["paper_lower"] if name == "worst-case" else name
        legend[f"{text} (unproved)" if status == "unproved" else text] = _style(
            name, side, status, axis.ordered
        )
    return legend


def draw_bracket(axis: XAxis, title: str, rows: pd.DataFrame, of: str, ax: Axes) -> None:
    """The measurement, the tightest proved range, and the paper's two bounds."""
    known = brackets(rows, of)
    known = known.assign(x=axis.of(known)).sort_values("x")
    for column, style in PAPER.items():
        shown = known[known[column] > 0]
        ax.plot(
            axis.aside(shown.x, ASIDE[column]),
            shown[column],
            **style | _line(axis, shown[f"{column}_proved"].all()),
        )
    draw_ranges(ax, known, axis.ordered)
    _draw_measured(axis, title, known, of, ax)


def draw_ranges(ax: Axes, known: pd.DataFrame, joined: bool, width: float = 0.72) -> None:
    """The band from `floor` to `ceiling` at each `x`. One that is too narrow to see gets a pale halo."""
    if (ranges := known[known.ceiling > 0]).empty:
        return
    for piece in [ranges] if joined else _bars(ranges, width):
        narrow = piece.ceiling.where(piece.ceiling < NARROW * piece.floor)
        ax.plot(piece.x, narrow, color=BAND, linewidth=7, solid_capstyle="butt", zorder=0.7)
        ax.update_datalim(
            [(x, y) for x, *ends in piece[["x", "floor", "ceiling"]].to_numpy() for y in ends if y > 0]
        )
        # With no floor the range runs off the bottom, however far a shared axis moves that.
        low = piece.floor.where(piece.floor > 0, 1e-300)
        corners = np.column_stack([[*piece.x, *piece.x[::-1]], [*low, *piece.ceiling[::-1]]])
        ax.add_artist(Polygon(corners, facecolor=BAND, edgecolor=BAND_EDGE, linewidth=0.9, zorder=0.8))


def _bars(rows: pd.DataFrame, width: float) -> list[pd.DataFrame]:
    """Each row twice, at the two ends of its bar."""
    return [rows.iloc[[i, i]].assign(x=[x - width / 2, x + width / 2]) for i, x in enumerate(rows.x)]


def bracket_legend(rows: pd.DataFrame, axis: XAxis) -> Legend:
    known = brackets(rows)
    legend: dict[str, dict[str, Any]] = {"measured": MEASURED | {"linestyle": "-" if axis.ordered else ""}}
    if known.ceiling.notna().any():
        legend |= BAND_LEGEND
    for column, style in PAPER.items():
        if len(shown := known[known[column] > 0]):
            legend[PAPER_LABELS[column]] = style | _line(axis, shown[f"{column}_proved"].all())
    return legend


def _line(axis: XAxis, proved: bool) -> dict[str, Any]:
    hollow = {} if proved else {"markerfacecolor": "none"}
    return {"linestyle": "--" if axis.ordered else "", "linewidth": 1, "markersize": 6, "zorder": 3} | hollow


def draw_every_bound(axis: XAxis, title: str, rows: pd.DataFrame, of: str, ax: Axes) -> None:
    for (name, side, status), part in _shown_bounds(rows[rows.of == of]).groupby(
        ["name", "side", "status"], sort=False
    ):
        style = _style(str(name), str(side), str(status), axis.ordered)
        order = np.argsort(places := axis.of(part))
        ax.plot(axis.aside(places[order], ASIDE.get(str(name), 0)), part.value.to_numpy()[order], **style)
    _draw_measured(axis, title, rows[rows.metric == of], of, ax)


def _draw_measured(axis: XAxis, title: str, measured: pd.DataFrame, of: str, ax: Axes) -> None:
    draw_estimates(ax, axis, measured, **MEASURED)
    axis.finish(ax, title, QUANTITIES[of])
