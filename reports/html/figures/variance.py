"""Measured variance between its bounds."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from gradnoise.estimators.models.likelihoods import QUADRATIC_MODELS

from ...results.bound_checks import bound_ratios
from ..content import CaptionedFigure
from ..sweeps import FIT_OPTIONS, SweepView, grouped
from .axes import ERRORS, XAxis, draw_estimates, draw_series
from .style import BACKEND_COLOURS, Panel, panel_figure, scientific, series_styles

BOUND_COLOURS = {
    "scalar": "#949494",
    "matrix": "#8c564b",
    "matrix-published": "#e377c2",
    "mean-field": "#5254a3",
    "local-ceiling": "#8e44ad",
    "tuned-ceiling": "#a50f3c",
    "local-floor": "#56b4e9",
    "convexity-floor": "#c9a400",
    "worst-case": "#6b8e23",
}
# Within a category, bounds that often coincide stand a little apart.
ASIDE = dict.fromkeys(("matrix", "local-ceiling", "local-floor"), -0.2) | dict.fromkeys(
    ("matrix-published", "tuned-ceiling", "worst-case"), 0.2
)
MEASURED: dict[str, Any] = {"color": "black", "marker": "o", "markersize": 4.5}
LEAST_GAP = 0.001
QUANTITIES = {"variance": "variance", "esn": "expected squared norm"}
HOW_TO_READ = (
    "Black dots are measured. ▼ marks an upper bound and ▲ a lower one; a hollow one is not proved for this "
    "model. Up to sampling error, the dots must lie in the shading between the tightest proved bounds, which "
    f"shrinks to nothing where those are attained. {ERRORS}"
)


def bounds_figure(view: SweepView) -> CaptionedFigure:
    """The squared norm gets panels too where a bound on it is exceeded."""
    axis, checked = XAxis(view.axis, view.rows), bound_ratios(view.rows)
    broken = checked[checked.exceeded & (checked.of == "esn")]
    parts = list(grouped(view.rows[view.rows.task == "variance"], view.others("backend")))
    quantities = ("esn", "variance") if len(broken) else ("variance",)
    panels: list[Panel] = [partial(_bracket, axis, *part, of) for of in quantities for part in parts]
    caption = HOW_TO_READ if len(checked) else f"No bound covers these cells. {ERRORS}"
    if len(checked) and not axis.ordered and len(axis.places) > 1:
        panels += [partial(_close_up, axis, *part) for part in parts]
        caption += " The close-ups show the same points on a linear scale, with only the bounds near them."
    if view.axis == "backend":
        caption = "Every backend is given the same noise, so they agree. " + caption.replace("Black d", "D")
    legend, same_scale = _legend(view.rows, axis), axis.ordered and "family" in view.swept
    return panel_figure(view.name, caption + view.setting(), panels, legend, axis.room, same_scale)


def trajectory_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    """For each data set, the ELBO and both moments along the fit."""
    axis = XAxis("at", view.rows)
    fits = ["data", *(name for name in view.others("data") if name in FIT_OPTIONS)]
    for name, rows in grouped(view.rows, fits):
        parts = list(grouped(rows, view.others(*fits)))
        panels: list[Panel] = [
            partial(_bracket, axis, t, part, of) for of in ("esn", "variance") for t, part in parts
        ]
        if len(elbo := rows[rows.metric == "elbo"].drop_duplicates("at")):
            panels.insert(0, partial(_elbo, axis, elbo))
            if len(parts) == 2:
                panels.insert(3, partial(_gap, "", {"measured": elbo}, {"measured": MEASURED}))
        first = rows.iloc[0]
        title = f"{view.name}: {name} ({first.model}, N = {first.n:,}, d = {first.d})"
        yield panel_figure(title, HOW_TO_READ + view.setting(), panels, _legend(rows, axis), axis.room)


def series_figure(view: SweepView, metric: str, options: list[str]) -> CaptionedFigure:
    """One line for each value of `options`: of the variance, or of the ELBO's distance from its best."""
    rows, axis = view.metric(metric), XAxis(view.axis, view.rows)
    styles = series_styles([name for name, _ in grouped(rows, options)])

    def lines(title: str, parts: dict[str, pd.DataFrame], ax: Axes) -> None:
        draw_series(ax, axis, parts, styles)
        axis.finish(ax, title, "variance")

    panels: list[Panel] = []
    for title, part in grouped(rows, view.others(*options)):
        parts = dict(grouped(part, options))
        panels.append(
            partial(_gap, title, parts, styles) if metric == "elbo" else partial(lines, title, parts)
        )
    caption = f"Measured variance; lower is better. {ERRORS}{view.setting()}"
    if metric == "elbo":
        caption = (
            "How far the ELBO is below the best value in its panel, which is the optimum's if that was "
            f"measured. Lower is better, and smaller gaps are drawn at {LEAST_GAP}. The ELBO is the same in "
            "any coordinates, so the lines can be compared, which their variances could not."
        )
    return panel_figure(view.name, caption, panels, styles if options else {}, axis.room)


def _elbo(axis: XAxis, rows: pd.DataFrame, ax: Axes) -> None:
    draw_estimates(ax, axis, rows, **MEASURED)
    axis.finish(ax, "ELBO", "ELBO (nats)", log=False)
    ax.ticklabel_format(axis="y", scilimits=(-3, 6), useOffset=False)


def _gap(title: str, parts: dict[str, pd.DataFrame], styles: dict[str, Any], ax: Axes) -> None:
    """The optimum sets the zero, and has no place on a log scale itself."""
    whole = pd.concat(parts.values())
    if (whole["at"] != "fit").any():
        parts = {name: rows[rows["at"] != "fit"] for name, rows in parts.items()}
    axis, best = XAxis(whole.axis.iloc[0], pd.concat(parts.values())), whole.value.max()
    gaps = {
        name: rows.assign(value=(best - rows.value).clip(lower=LEAST_GAP)) for name, rows in parts.items()
    }
    draw_series(ax, axis, gaps, styles)
    axis.finish(ax, title or "Distance from the best ELBO", "best ELBO − ELBO (nats)")


def _shown_bounds(rows: pd.DataFrame) -> pd.DataFrame:
    """For a quadratic model, the published bound and the local bracket would only repeat other marks."""
    bounds = rows[(rows.metric == "bound") & (rows.value > 0)]
    repeats = bounds.name.isin(["matrix-published", "local-ceiling", "local-floor"]) & (
        bounds.model.isin(QUADRATIC_MODELS)
    )
    return bounds[~repeats]


def _style(name: str, side: str, status: str, joined: bool) -> dict[str, Any]:
    colour, proved = BOUND_COLOURS.get(name, "#555555"), status == "proved"
    return {
        "color": colour,
        "marker": "v" if side == "upper" else "^",
        "markersize": 4.5 if joined else 6.5,
        "markerfacecolor": colour if proved else "none",
        "markeredgecolor": colour,
        "markeredgewidth": 0.9,
        "linewidth": 1.1,
        "linestyle": ("-" if proved else "--") if joined else "",
    }


def _legend(rows: pd.DataFrame, axis: XAxis) -> dict[str, dict[str, Any]]:
    legend: dict[str, dict[str, Any]] = {"measured": {**MEASURED, "linestyle": "-" if axis.ordered else ""}}
    kinds = set(_shown_bounds(rows)[["name", "side", "status"]].itertuples(index=False, name=None))
    for name, side, status in sorted(kinds, key=lambda kind: (kind[1] == "lower", kind)):
        caveat = {"proved": "", "worst-case": " (other models)"}.get(status, f" ({status})")
        legend[name + caveat] = _style(name, side, status, axis.ordered)
    return legend


def _close_up(axis: XAxis, title: str, rows: pd.DataFrame, ax: Axes) -> None:
    _bracket(axis, f"{title}: close-up" if title else "Close-up", rows, "variance", ax)
    measured, bounds = rows[rows.metric == "variance"], _shown_bounds(rows[rows.of == "variance"]).value
    low, high = (measured.value - 2 * measured.se).min(), (measured.value + 2 * measured.se).max()
    near = bounds[bounds.between(low / 1.25, high * 1.25)]
    low, high = min([low, *near]), max([high, *near])
    margin = 0.12 * (high - low) or 0.1 * high or 1.0
    ax.set_yscale("linear")
    ax.set_ylim(low - margin, high + margin)
    ax.yaxis.set_major_locator(MaxNLocator(5))
    ax.yaxis.set_major_formatter(lambda value, _: scientific(value))


def _bracket(axis: XAxis, title: str, rows: pd.DataFrame, of: str, ax: Axes) -> None:
    bounds, measured = _shown_bounds(rows[rows.of == of]), rows[rows.metric == of]
    for (name, side, status), part in bounds.groupby(["name", "side", "status"], sort=False):
        style = _style(str(name), str(side), str(status), axis.ordered)
        aside = 0 if axis.ordered else ASIDE.get(str(name), 0)
        order = np.argsort(places := axis.of(part))
        ax.plot(places[order] + aside, part.value.to_numpy()[order], **style)
    if axis.option == "backend":
        for name, part in grouped(measured, ["backend"]):
            draw_estimates(ax, axis, part, **MEASURED | {"color": BACKEND_COLOURS.get(name, "black")})
    else:
        draw_estimates(ax, axis, measured, **MEASURED)
    axis.finish(ax, title, QUANTITIES[of])

    proved = rows[(rows.metric == "bound") & (rows.of == of) & (rows.status == "proved")]
    proved = proved.assign(x=axis.of(proved))
    high = proved[proved.side == "upper"].groupby("x").value.min()
    low = proved[proved.side == "lower"].groupby("x").value.max().reindex(high.index).fillna(0)
    x, low = high.index.to_numpy(), np.maximum(low.to_numpy(), ax.get_ylim()[0])
    shade: Any = {"color": "#d9e2ec", "linewidth": 0, "zorder": 0.8}
    if axis.ordered:
        ax.fill_between(x, low, high.to_numpy(), **shade)
    elif len(x):
        ax.bar(x, high.to_numpy() - low, 0.66, bottom=low, **shade)
