"""Time and memory, by backend."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from ...results.backend_verdict import BackendVerdict
from ...results.schema import BASELINES, FLOOR, OURS, PEER_LIBRARIES
from ...wording import duration
from ..content import CaptionedFigure
from ..sweeps import COSTS, SweepView, grouped, short
from .axes import XAxis, draw_series
from .style import BACKEND_COLOURS, GUIDE, literal_text, log_ticks, panel_figure, series_styles


def cost_figure(view: SweepView, metric: str, title: str) -> CaptionedFigure:
    """A line for each backend or peer. Where there is only one, a line for each rival estimator."""
    rows, (y_label, caption) = view.metric(metric), COSTS[metric]
    if metric == "memory_bytes":
        rows = rows.assign(value=rows.value / 1e6)
    series = ["name" if view.is_peers else "backend"]
    if not view.is_peers and "backend" not in view.swept and view.axis not in view.rivals:
        series = view.rivals or series
    rows = rows.assign(
        series=[
            ", ".join(short(*pair) for pair in zip(series, values, strict=True))
            for values in rows[series].to_numpy()
        ]
    )
    axis, names = XAxis(view.axis, rows), list(dict.fromkeys(rows.series))
    if FLOOR in names:
        caption += (
            " The floor only does the matrix products in NumPy and fills an output, which a step then "
            "subtracts from C. It is a yardstick and not a bound, so compiled code can beat it."
        )
    # A peer keeps its colour across figures.
    every = series_styles([OURS, *PEER_LIBRARIES, *BASELINES, *names] if view.is_peers else names)
    styles = {name: every[name] for name in names}

    def panel(heading: str, part: pd.DataFrame, ax: Axes) -> None:
        draw_series(ax, axis, {str(name): own for name, own in part.groupby("series", sort=False)}, styles)
        axis.finish(ax, heading, y_label, seconds=True, log=metric != "memory_bytes")
        if metric == "memory_bytes":
            ax.set_ylim(0, 1.15 * max(part.value.max(), 1))

    panels = [
        partial(panel, heading, part) for heading, part in grouped(rows, view.others("backend", *series))
    ]
    legend = {name: style | {"linestyle": "-" if axis.ordered else ""} for name, style in styles.items()}
    return panel_figure(title, caption + view.setting(), panels, legend, axis.room, [metric] * len(panels))


def start_figure(view: SweepView) -> CaptionedFigure:
    """Import and compile cost."""

    def panel(title: str, rows: pd.DataFrame, ax: Axes) -> None:
        times = rows.pivot_table("value", "backend", "metric", sort=False)
        errors = 2 * np.sqrt((rows.se.fillna(0) ** 2).groupby(rows.backend).sum()[times.index])
        total, names = times.sum(axis=1), list(times.index)
        for values, alpha in ((total, 1.0), (times.import_seconds, None)):
            colours = [BACKEND_COLOURS[name] if alpha else _pale(BACKEND_COLOURS[name]) for name in names]
            sns.barplot(
                x=values.to_numpy(), y=names, hue=names, palette=colours, saturation=1, legend=False, ax=ax
            )
        ax.errorbar(total, range(len(names)), xerr=errors, fmt="none", ecolor="black", capsize=2, linewidth=1)
        for place, name in enumerate(names):
            ax.text(total[name] + errors[name], place, f"  {duration(total[name])}", va="center")
        ax.set(
            xlim=(0, 1.35 * (total + errors).max()), xlabel="seconds to the first gradient", ylabel="backend"
        )
        ax.set_title(literal_text(title, 36))

    rows = view.metric("import_seconds", "compile_seconds")
    options = [name for name in view.swept if name != "backend"]
    bar = {"linewidth": 8, "solid_capstyle": "butt"}
    legend = {
        "import": {"color": _pale("#555555"), **bar},
        "compile and first call": {"color": "#555555", **bar},
    }
    caption = (
        "The wait for the first gradient in a new process that already holds the data and NumPy: "
        "the framework's import (pale), then compilation and the first call (solid)."
    )
    return panel_figure(
        view.name,
        caption + view.setting(),
        [partial(panel, *part) for part in grouped(rows, options)],
        legend,
    )


def _pale(colour: str) -> tuple[float, ...]:
    return tuple(sns.light_palette(colour, 4)[1])


def compiling_figure(verdict: BackendVerdict, planned: int | None = None) -> CaptionedFigure:
    """The time of a whole fit on each backend. `planned` is a number of steps to mark."""
    styles = series_styles([each.name for each in verdict.times])
    marks = [planned or 1000, *(paid.value for each in verdict.times if (paid := verdict.pays_after(each)))]
    steps = np.geomspace(max(min(marks) / 30, 1), 30 * max(marks), 80)

    def panel(ax: Axes) -> None:
        for each in verdict.times:
            ax.plot(steps, each.compile_seconds + steps * each.step.value, markevery=16, **styles[each.name])
        if planned:
            ax.axvline(planned, **GUIDE)
        ax.set(xscale="log", yscale="log", xlabel="steps", ylabel="compiling and steps")
        log_ticks(ax.xaxis)
        log_ticks(ax.yaxis, seconds=True)

    caption = (
        "From the times to compile and to take a step. Compiling has paid where a line crosses under another."
    )
    guides = {"the recommended number of steps": GUIDE} if planned else {}
    return panel_figure("When compiling pays", caption, [panel], styles | guides)
