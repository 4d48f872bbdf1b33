"""Rival estimators: time against variance, signal against noise, and how far a fit gets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from ...options.config import MODEL_OPTIONS
from ..content import CaptionedFigure
from ..rankings import cost_metric, ranking, signal_to_noise
from ..sweeps import COSTS, SweepView, grouped, problem_of, short
from .axes import XAxis, draw_estimates, draw_series, log_y
from .bounds import BAND_LEGEND, draw_ranges
from .style import GUIDE, OTHER_COLOURS, literal_text, log_ticks, panel_figure, series_styles

NOISE_MARKERS = {"iid": "o", "antithetic": "s", "sobol": "^"}
BANDS = "A band is the range in which that variance is proved to lie, and most are narrower than their line."
ZERO = " An estimator with no variance at all, or none above rounding error, is drawn at the bottom edge."


def ranking_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    rows, facets = ranking(view)
    names = list(dict.fromkeys(rows.estimator))
    colours = {name: OTHER_COLOURS[i % len(OTHER_COLOURS)] for i, name in enumerate(names)}
    legend: dict[str, dict[str, Any]] = {
        short("estimator", name): {"color": colour, "linewidth": 6} for name, colour in colours.items()
    }
    if rows.noise.nunique() > 1:
        shapes = {"color": "#555555", "markerfacecolor": "none", "linestyle": ""}
        legend |= {noise: {"marker": NOISE_MARKERS[noise], **shapes} for noise in dict.fromkeys(rows.noise)}
    rows = rows.assign(colour=rows.estimator.map(colours), marker=rows.noise.map(NOISE_MARKERS))
    rows = pd.concat(
        _lifted(part) for _, part in grouped(rows, [name for name in facets if name in MODEL_OPTIONS])
    )
    parts = list(grouped(rows, facets))
    ending = (ZERO if any(part.lifted.any() for _, part in parts) else "") + view.setting()
    scales = [problem_of(part) for _, part in parts]

    axis = XAxis("estimator", rows)
    panels = [partial(_by_estimator, axis, *part) for part in parts]
    bands = BAND_LEGEND if (rows.ceiling > 0).any() else {}
    caption = BANDS if bands else ""
    yield panel_figure(f"{view.name}: variance", caption + ending, panels, legend | bands, axis.room, scales)
    if rows.seconds.notna().any():
        caption = (
            "Each estimator on its fastest backend, with its times at all points pooled. Down and left is "
            "better. The dashed line has the least variance × time other than 0: anything above it is "
            "noisier for the same work."
        )
        parts, cost = [pair for pair in parts if pair[1].seconds.notna().any()], COSTS[cost_metric(view)][0]
        panels = [partial(_against_time, cost, *pair) for pair in parts]
        scales = [problem_of(part) for _, part in parts]
        legend |= {"the least variance × time": GUIDE}
        yield panel_figure(
            f"{view.name}: time against variance", caption + ending, panels, legend, scales=scales
        )


def signal_figure(view: SweepView) -> CaptionedFigure:
    caption = (
        "The length of the mean gradient ÷ the root of its variance. Higher is better. An "
        "importance-weighted gradient is of another function for each number of particles, and its mean "
        "shrinks as they grow, so its variance alone would flatter it. A ratio that "
        "the draws cannot tell from 0 is left out."
    )
    return _lines(view, signal_to_noise(view), view.rivals, "signal ÷ noise", caption)


def training_figure(view: SweepView) -> CaptionedFigure:
    rows, steps = view.metric("training_gap"), int(view.metric("training_steps").value.iloc[0])
    caption = (
        f"How far the ELBO is below its best after {steps:,} steps of Adam, each with its best step size, "
        "over fresh seeds. Lower is better. The steps are counted, not timed."
    )
    options = [name for name in view.others() if name in ("estimator", "noise", "sampling")]
    return _lines(view, rows[rows.value > 0], options, "best ELBO − ELBO (nats)", caption)


def _lines(
    view: SweepView, rows: pd.DataFrame, options: list[str], what: str, caption: str
) -> CaptionedFigure:
    axis, styles = XAxis(view.axis, view.rows), series_styles([name for name, _ in grouped(rows, options)])

    def lines(title: str, part: pd.DataFrame, ax: Axes) -> None:
        draw_series(ax, axis, dict(grouped(part, options)), styles)
        axis.finish(ax, title, what)

    panels = [partial(lines, *pair) for pair in grouped(rows, view.others(*options, "backend"))]
    return panel_figure(
        f"{view.name}: {what}", caption + view.setting(), panels, styles if options else {}, axis.room
    )


def _lifted(rows: pd.DataFrame) -> pd.DataFrame:
    lifted = rows.value <= 0
    floor = rows.value[~lifted].min() / 30 if not lifted.all() else 1.0
    return rows.assign(lifted=lifted, value=rows.value.mask(lifted, floor), se=rows.se.mask(lifted, 0))


def _mark_zero(ax: Axes, rows: pd.DataFrame) -> None:
    if rows.lifted.any():
        level = rows.value[rows.lifted].iloc[0]
        ax.axhspan(1e-300, level * 2.5, color="#eeeeee", zorder=0.9)
        ax.text(0.01, 0.01, "≈ 0", transform=ax.transAxes, va="bottom", color="#555555")


def _by_estimator(axis: XAxis, title: str, rows: pd.DataFrame, ax: Axes) -> None:
    markers = list(dict.fromkeys(rows.marker))
    for (colour, marker), part in rows.groupby(["colour", "marker"], sort=False):
        shift = 0.25 * (markers.index(marker) - (len(markers) - 1) / 2)
        draw_estimates(ax, axis, part, shift, color=colour, marker=marker, markersize=6)
        draw_ranges(
            ax, part.assign(x=axis.of(part) + shift), joined=False, width=0.72 if len(markers) == 1 else 0.45
        )
    axis.finish(ax, title, "variance")
    _mark_zero(ax, rows)


def _against_time(cost: str, title: str, rows: pd.DataFrame, ax: Axes) -> None:
    rows = rows[rows.seconds.notna()]
    # Each mark is smaller than the one before it, so that two estimators in one place both show.
    for size, (_, row) in zip(np.geomspace(130, 25, len(rows)), rows.iterrows(), strict=True):
        sns.scatterplot(
            x=[row.seconds], y=[row.value], color=row.colour, marker=row.marker, s=size, zorder=5, ax=ax
        )
    x_error = np.minimum(2 * rows.seconds_se.fillna(0), 0.9 * rows.seconds)
    y_error = np.minimum(2 * rows.se, 0.9 * rows.value)
    ax.errorbar(rows.seconds, rows.value, y_error, x_error, fmt="none", ecolor="#777777", linewidth=0.8)
    ax.set(xscale="log", xlabel=cost, ylabel="variance", title=literal_text(title, 36))
    log_y(ax)
    x = np.array([rows.seconds.min() / 1.6, rows.seconds.max() * 1.6])
    ax.set_xlim(*x)
    log_ticks(ax.xaxis, seconds=True)
    _mark_zero(ax, rows)
    if len(products := rows["product"][~rows.lifted]):
        ax.plot(x, products.min() / x, scaley=False, **GUIDE)
