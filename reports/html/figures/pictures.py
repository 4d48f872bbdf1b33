"""These small pictures stand beside an answer."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ...wording import number
from ..backend_wording import backend_title
from .bounds import BAND, BAND_EDGE, PAPER, PAPER_LABELS
from .style import BACKEND_COLOURS, literal_text, log_ticks, scientific, small_figure, text_inches

NEUTRAL = "#33475b"
MOST_SPACIOUS_ROWS = 6  # with more, a number above its dot would cover the next row, so it stands at the side


def ratio_chart(
    ratios: Mapping[str, Sequence[float]],
    x_label: str,
    intervals: Mapping[str, tuple[float, float]] | None = None,
    scores: Sequence[str] | None = None,
) -> Figure:
    """Draw a row for each label, with a dot for every ratio, their median, and any interval.

    Where the rows are ranked by other `scores`, those are written in place of the medians.
    A ratio of zero is drawn in a band at the left edge.
    """
    intervals = intervals or {}
    zero = min([1.0, *(value for values in ratios.values() for value in values if value > 0)]) / 10
    has_zero = any(value <= 0 for values in ratios.values() for value in values)
    labels = [literal_text(backend_title(name), 16) for name in ratios]
    medians = [*(scores or (f"{_short(float(np.median(values)))}×" for values in ratios.values()))]
    crowded = len(ratios) > MOST_SPACIOUS_ROWS or bool(scores)
    ratios = {name: [max(value, zero) for value in values] for name, values in ratios.items()}

    def draw(ax: Axes) -> None:
        for place, (name, values) in enumerate(ratios.items()):
            colour, middle = BACKEND_COLOURS.get(name, NEUTRAL), float(np.median(values))
            if not scores:
                ax.plot([1, middle], [place, place], color=colour, linewidth=2)
                ax.plot(middle, place, "o", color=colour, markersize=8, zorder=3)
            if name in intervals:
                ax.plot(
                    intervals[name],
                    [place, place],
                    color=colour,
                    linewidth=9,
                    alpha=0.3,
                    solid_capstyle="butt",
                )
            dots = {"alpha": 0.55, "s": 40} if scores else {"alpha": 0.3, "s": 22}
            sns.scatterplot(x=[*values], y=[place] * len(values), color=colour, linewidth=0, ax=ax, **dots)
            where: dict[str, Any] = (
                {"xy": (1, place), "xycoords": ax.get_yaxis_transform(), "xytext": (5, 0), "va": "center"}
                if crowded
                else {"xy": (middle, place), "xytext": (0, 7), "ha": "center"}
            )
            backing = {"facecolor": "white", "linewidth": 0, "pad": 0.5}
            ax.annotate(medians[place], textcoords="offset points", weight="bold", bbox=backing, **where)
        shown = [value for values in (*ratios.values(), *intervals.values()) for value in values]
        _finish(ax, labels, shown, x_label)
        if has_zero:
            ax.axvspan(ax.get_xlim()[0], 2.5 * zero, color="#eeeeee", zorder=0.9)
            ax.set_xticks([x for x in ax.get_xticks() if 2.5 * zero < x <= ax.get_xlim()[1]])
            ax.text(zero, 0.01, "≈ 0", transform=ax.get_xaxis_transform(), ha="center", color="#555555")

    if crowded:
        return small_figure(draw, _margin(labels), right=_margin(medians))
    return small_figure(draw, _margin(labels))


def bracket_chart(ratios: pd.DataFrame) -> Figure:
    """Draw each row's columns of `brackets`, as multiples of the measured variance."""
    labels = [literal_text(name, 18) for name in ratios.index]

    def draw(ax: Axes) -> None:
        places = np.arange(len(ratios))
        shown = ratios[["floor", "ceiling", *PAPER]].to_numpy().ravel()
        _finish(ax, labels, shown[shown > 0], "bound ÷ measured variance (medians)")
        low = ratios.floor.where(ratios.floor > 0, 1e-300)
        for place, left, right in zip(places, low, ratios.ceiling, strict=True):
            ax.fill_betweenx(
                [place - 0.25, place + 0.25], left, right, facecolor=BAND, edgecolor=BAND_EDGE, linewidth=1.5
            )
        handles = {"proved range": Line2D([], [], color=BAND, linewidth=8, solid_capstyle="butt")}
        handles["measured"] = Line2D([], [], color="#888888", linestyle="", marker="|", markersize=10)
        for shift, (column, style) in zip((-0.14, 0.14), PAPER.items(), strict=True):  # They are often equal.
            for place, value, proved in zip(
                places + shift, ratios[column], ratios[f"{column}_proved"], strict=True
            ):
                ax.plot(value, place, **style, markersize=7, markerfacecolor=None if proved == 1 else "none")
            if ratios[column].notna().any():
                handles[PAPER_LABELS[column]] = Line2D([], [], linestyle="", markerfacecolor="none", **style)
        ax.figure.legend(
            handles.values(),
            handles,
            loc="upper center",
            ncols=2,
            frameon=False,
            columnspacing=0.8,
            handlelength=1.2,
            handletextpad=0.4,
            borderaxespad=0,
        )

    return small_figure(draw, _margin(labels), above=0.48)


def _short(ratio: float) -> str:
    return number(ratio, 2) if 0.001 <= ratio < 1e5 else scientific(float(f"{ratio:.0e}"))


def _margin(labels: Sequence[str]) -> float:
    return max(map(text_inches, labels)) + 0.2


def _finish(ax: Axes, labels: Sequence[str], values: Any, x_label: str) -> None:
    low, high = min(1, *values), max(1, *values)
    margin = max((high / low) ** 0.12, 1.2)
    ax.set(xscale="log", xlim=(low / margin, high * margin), ylim=(len(labels) - 0.5, -0.75))
    ax.set_xlabel(x_label, loc="right")
    ax.set_yticks(range(len(labels)), labels)
    ax.yaxis.grid(False)
    ax.axvline(1, color="#888888", linewidth=0.8, zorder=0.9)
    log_ticks(ax.xaxis)
