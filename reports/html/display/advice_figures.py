"""These figures are drawn on the advice's page."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from .. import figures
from ..content import CaptionedFigure
from .advice_tables import entry_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ...advice.answer import Advice
    from ...advice.race import Entry

SHOWN = 6  # entries in a figure


def advice_figures(advice: Advice) -> list[CaptionedFigure]:
    drawn = [_race(advice)] if advice.race else []
    if advice.verdict and len(advice.verdict.times) > 1:
        drawn.append(figures.compiling_figure(advice.verdict, advice.steps))
    return [*drawn, *_predictions(advice)]


def _finish(axes: Axes, title: str, x: str, y: str, x_seconds: bool = False, y_seconds: bool = False) -> None:
    axes.set(xscale="log", yscale="log", title=title, xlabel=x, ylabel=y)
    figures.log_ticks(axes.xaxis, x_seconds)
    figures.log_ticks(axes.yaxis, y_seconds)


def _leading(advice: Advice) -> list[Entry]:
    """Return the best entry of each estimator, and then the best of the rest."""
    firsts = {entry.candidate.estimator: i for i, entry in reversed(list(enumerate(advice.race)))}
    order = sorted(range(len(advice.race)), key=lambda i: (i not in firsts.values(), i))
    return [advice.race[i] for i in sorted(order[:SHOWN])]


def _race(advice: Advice) -> CaptionedFigure:
    entries = {entry_label(advice, entry): entry for entry in _leading(advice)}
    styles = figures.series_styles(list(entries))

    def progress(axes: Axes) -> None:
        for label, entry in reversed(entries.items()):
            for run in entry.runs[:5]:
                points = [
                    (t, max(gap, advice.within / 3)) for t, gap in run.trace if t > 0 and gap < math.inf
                ]
                if points:
                    axes.plot(
                        *zip(*points, strict=True), alpha=0.65, markersize=2.5, linewidth=1, **styles[label]
                    )
        axes.axhline(advice.within, **figures.GUIDE)
        axes.plot([entries[next(iter(entries))].runs[0].seconds or 1e-6], [advice.first_gap], alpha=0)
        _finish(
            axes, "Progress of the fits", "time spent stepping", "nats below the best ELBO", x_seconds=True
        )

    def search(axes: Axes) -> None:
        for label, entry in reversed(entries.items()):
            for trial in advice.step_size_trials(entry):
                seconds = trial.seconds if trial.arrived else max(trial.seconds, 1e-6)
                fill = None if trial.arrived else "none"
                axes.plot(trial.step_size, seconds, markerfacecolor=fill, markersize=6, **styles[label])
        _finish(axes, "The search for a step size", "step size", "time to the target", y_seconds=True)

    caption = (
        "Left: each line is one seed at the chosen step size, and the dashed line is the target. "
        "Right: a hollow mark is a fit that was stopped, or diverged, at that time without arriving. "
        "The clock counts steps only."
    )
    return figures.panel_figure(
        "The race", caption, [progress, search], styles | {"the target": figures.GUIDE}
    )


def _predictions(advice: Advice) -> list[CaptionedFigure]:
    known = [p for p in advice.predictions if p.variance.value > 0]
    ranked = [entry.candidate.estimator for entry in advice.race] + [p.candidate.estimator for p in known]
    estimators = [e for e in dict.fromkeys(ranked) if any(p.candidate.estimator == e for p in known)][:2]
    styles = figures.series_styles(list(dict.fromkeys(p.candidate.batch for p in known)))

    def panel(estimator: str, axes: Axes) -> None:
        for batch, style in styles.items():
            line = [(c.particles, *v) for c, v in known if (c.estimator, c.batch) == (estimator, batch)]
            if line:
                k, value, se = np.array(line).T
                axes.plot(k, value, color=style["color"], marker="" if len(k) > 1 else "_")
                axes.fill_between(
                    k, np.maximum(value - se, value / 3), value + se, color=style["color"], alpha=0.15
                )
        for entry in advice.race:
            c, measured = entry.candidate, entry.measured
            if (
                c.estimator == estimator
                and entry.predicted
                and measured
                and measured.value
                and c.batch in styles
            ):
                axes.errorbar(c.particles, measured.value, measured.se, **styles[c.batch])
        _finish(axes, figures.literal_text(estimator, 40), "particles", "variance at the optimum")

    caption = (
        "Lines are predicted from the variance's three parts, and marks are measured directly, each with "
        "one standard error. Where a line levels off, the rows are the source of the noise, and particles "
        "stop helping."
    )
    panels = [partial(panel, estimator) for estimator in estimators]
    return [figures.panel_figure("Particles against rows", caption, panels, styles)] if panels else []
