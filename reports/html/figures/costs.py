"""Time and memory, by backend."""

from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from ...measurement.peers.peer import BASELINES, OURS, PEER_LIBRARIES
from ...wording import duration
from ..content import CaptionedFigure
from ..sweeps import COSTS, SweepView, grouped
from .axes import ERRORS, XAxis, draw_series
from .style import BACKEND_COLOURS, literal_text, panel_figure, series_styles


def cost_figure(view: SweepView, metric: str, title: str) -> CaptionedFigure:
    rows, (y_label, caption) = view.metric(metric), COSTS[metric]
    if metric == "memory_bytes":
        rows = rows.assign(value=rows.value / 1e6)
    column = "name" if (rows.name != "").any() else "backend"
    axis, names = XAxis(view.axis, rows), list(dict.fromkeys(rows[column]))
    every = series_styles(
        [OURS, *PEER_LIBRARIES, *BASELINES, *names]
    )  # a peer keeps its colour across figures
    styles = {name: every[name] for name in names}

    def panel(heading: str, part: pd.DataFrame, ax: Axes) -> None:
        draw_series(ax, axis, {str(name): own for name, own in part.groupby(column, sort=False)}, styles)
        axis.finish(ax, heading, y_label, seconds=True, log=metric != "memory_bytes")
        if metric == "memory_bytes":
            ax.set_ylim(0, 1.15 * max(part.value.max(), 1))

    panels = [partial(panel, heading, part) for heading, part in grouped(rows, view.others("backend"))]
    legend = {name: style | {"linestyle": "-" if axis.ordered else ""} for name, style in styles.items()}
    caption += " Lower is better." + ("" if metric == "memory_bytes" else f" {ERRORS}")
    return panel_figure(title, caption + view.setting(), panels, legend, axis.room)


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
        f"the framework's import (pale), then compilation and the first call (solid). {ERRORS}"
    )
    return panel_figure(
        view.name,
        caption + view.setting(),
        [partial(panel, *part) for part in grouped(rows, options)],
        legend,
    )


def _pale(colour: str) -> tuple[float, ...]:
    return tuple(sns.light_palette(colour, 4)[1])
