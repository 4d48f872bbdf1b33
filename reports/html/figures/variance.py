"""A sweep's variance: between its bounds, along a fit, or for several rivals on one axis."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from ...results.bound_checks import bound_ratios
from ..content import CaptionedFigure
from ..sweeps import FIT_OPTIONS, SweepView, grouped, problem_of
from .axes import XAxis, draw_estimates, draw_series
from .bounds import MEASURED, bracket_legend, draw_bracket, draw_every_bound, every_bound_legend
from .style import Panel, panel_figure, series_styles

LEAST_GAP = 0.001


EVERY_BOUND = "Every bound that applies, by the name that it has in the tables and in the docs."


def bounds_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    """The squared norm gets panels too where a bound on it is exceeded."""
    axis, checked = XAxis(view.axis, view.rows), bound_ratios(view.rows)
    broken = (checked.exceeded & (checked.of == "esn")).any()
    parts = list(grouped(view.rows[view.rows.task == "variance"], view.others("backend")))
    shown = [
        (title, rows, of)
        for of in (("esn", "variance") if broken else ("variance",))
        for title, rows in parts
    ]
    caption = "" if len(checked) else "No bound covers these cells."
    if view.axis == "backend":
        caption = f"Every backend is given the same noise, so they agree. {caption}"
    main = _bracket_figure(view.name, caption + view.setting(), axis, view.rows, shown)
    yield main._replace(detail=view.axis == "backend")
    if len(checked) and view.axis != "backend":
        yield _every_bound_figure(view, view.name, axis, view.rows, shown)


def trajectory_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    """For each data set, the ELBO and the variance along the fit."""
    axis = XAxis("at", view.rows)
    fits = ["data", *(name for name in view.others("data") if name in FIT_OPTIONS)]
    for name, rows in grouped(view.rows, fits):
        parts, first = list(grouped(rows, view.others(*fits))), rows.iloc[0]
        elbo = rows[rows.metric == "elbo"].drop_duplicates("at")
        kind = "" if first.model == first.data else f"{first.model}, "
        title = f"{view.name}: {name} ({kind}N = {first.n:,}, d = {first.d})"
        shown = [(heading, part, "variance") for heading, part in parts]
        yield _bracket_figure(
            title, view.setting(), axis, rows, shown, [partial(_elbo, axis, elbo)] if len(elbo) else []
        )
        if (rows.metric == "bound").any():
            norms = [(heading, part, "esn") for heading, part in parts]
            yield _every_bound_figure(view, title, axis, rows, norms + shown)


Shown = list[tuple[str, pd.DataFrame, str]]  # each panel's title, rows and quantity


def _bracket_figure(
    title: str, caption: str, axis: XAxis, rows: pd.DataFrame, shown: Shown, before: Sequence[Panel] = ()
) -> CaptionedFigure:
    panels: list[Panel] = [*before, *(partial(draw_bracket, axis, *each) for each in shown)]
    scales = [*(None for _ in before), *((problem_of(part), of) for _, part, of in shown)]
    return panel_figure(title, caption, panels, bracket_legend(rows, axis), axis.room, scales)


def _every_bound_figure(
    view: SweepView, title: str, axis: XAxis, rows: pd.DataFrame, shown: Shown
) -> CaptionedFigure:
    panels = [partial(draw_every_bound, axis, *each) for each in shown]
    figure = panel_figure(
        f"{title}: every bound",
        EVERY_BOUND + view.setting(),
        panels,
        every_bound_legend(rows, axis),
        axis.room,
    )
    return figure._replace(detail=True)


def series_figure(view: SweepView, metric: str, options: list[str]) -> CaptionedFigure:
    """One line for each value of `options`: of the variance, or of the ELBO's distance from its best."""
    rows, axis = view.metric(metric), XAxis(view.axis, view.rows)
    styles = series_styles([name for name, _ in grouped(rows, options)])

    def lines(title: str, parts: dict[str, pd.DataFrame], ax: Axes) -> None:
        draw_series(ax, axis, parts, styles)
        axis.finish(ax, title, "variance")

    panels: list[Panel] = []
    scales = []
    for title, part in grouped(rows, view.others(*options, "backend")):
        scales.append(problem_of(part))
        parts = dict(grouped(part, options))
        panels.append(
            partial(_gap, title, parts, styles) if metric == "elbo" else partial(lines, title, parts)
        )
    caption = view.setting()
    if metric == "elbo":
        caption = (
            "How far the ELBO is below the best value in its panel, which is the optimum's if that was "
            f"measured. Lower is better, and smaller gaps are drawn at {LEAST_GAP}. The ELBO is the same in "
            "any coordinates, so the lines can be compared, which their variances could not."
        )
    return panel_figure(view.name, caption, panels, styles if options else {}, axis.room, scales)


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
