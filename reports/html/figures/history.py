"""Time and variance across commits and across library versions."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from ...wording import natural_order
from ..content import CaptionedFigure
from .axes import log_y
from .style import BACKEND_COLOURS, literal_text, panel_figure

KINDS = {"gradient_seconds": "time per gradient", "step_seconds": "time per step", "variance": "variance"}
CAPTION = (
    "Each faint line is one cell, as a multiple of its first value; the bold line is their geometric mean. "
    "A step upwards is a change for the worse. Use “gradnoise compare” to tell a change from noise."
)


def history_figures(table: pd.DataFrame, current: pd.DataFrame, commits: int) -> Iterator[CaptionedFigure]:
    """On the machine of `current`, holding its commit or its versions fixed."""
    now = current.iloc[0]
    rows = table[(table.machine == now.machine) & table.metric.isin([*KINDS])]
    rows = rows[(rows.name == "") & (rows.value > 0)].sort_values("date", kind="stable")
    by_commit, by_version = rows[rows.versions == now.versions], rows[rows.commit == now.commit]
    if by_commit.commit.nunique() < 2:  # the versions may have changed along with the commits
        by_commit = rows.drop_duplicates(["cell", "metric", "commit"], keep="last")
    if by_version.versions.nunique() < 2:
        by_version = rows.drop_duplicates(["cell", "metric", "versions"], keep="last")
    if by_commit.commit.nunique() > 1:
        recent = by_commit[by_commit.commit.isin(by_commit.commit.unique()[-commits:])]
        yield _history_figure("Across commits", "commit", recent.assign(x=recent.commit.str[:8]), "")
    if by_version.versions.nunique() > 1:
        listed = {text: text.split(", ") for text in sorted(by_version.versions.unique(), key=natural_order)}
        common = set.intersection(*map(set, listed.values()))
        names = {
            text: ", ".join(part for part in parts if part not in common) for text, parts in listed.items()
        }
        ordered = pd.concat(by_version[by_version.versions == text] for text in names)
        mixed = " These versions were measured at different commits." if ordered.commit.nunique() > 1 else ""
        yield _history_figure(
            "Across library versions", "versions", ordered.assign(x=ordered.versions.map(names)), mixed
        )


def _history_figure(title: str, x_label: str, rows: pd.DataFrame, caveat: str) -> CaptionedFigure:
    order = list(dict.fromkeys(rows.x))
    rows = rows.assign(
        place=rows.x.map(order.index),
        ratio=rows.value / rows.groupby(["cell", "metric"]).value.transform("first"),
    )

    def panel(label: str, part: pd.DataFrame, ax: Axes) -> None:
        for backend, own in part.groupby("backend", sort=False):
            colour = BACKEND_COLOURS.get(str(backend), "black")
            lines = own.pivot_table("ratio", "place", "cell")
            ax.plot(lines.index, lines.to_numpy(), color=colour, alpha=0.2, linewidth=0.7)
            mean = np.exp(np.log(lines).mean(axis=1))
            sns.lineplot(
                x=lines.index, y=np.asarray(mean), color=colour, marker="o", linewidth=2.2, ax=ax, zorder=5
            )
        log_y(ax)
        shown = range(len(order) - 1, -1, -max(len(order) // 8, 1))
        labels = [literal_text(order[place], 24) for place in shown]
        ax.set_xticks(shown, labels, rotation=35, ha="right", rotation_mode="anchor")
        ax.set(xlabel=x_label, ylabel=f"{label} ÷ first value", title=label, xlim=(-0.3, len(order) - 0.7))

    panels = [partial(panel, KINDS[str(metric)], part) for metric, part in rows.groupby("metric")]
    legend = {
        name: {"color": BACKEND_COLOURS.get(name, "black"), "marker": "o"} for name in rows.backend.unique()
    } | {"one cell": {"color": "black", "alpha": 0.3, "linewidth": 0.7}}
    figure = panel_figure(
        title, CAPTION + caveat, panels, legend, 0.7 + 0.045 * min(max(map(len, order)), 30)
    )
    return figure._replace(topic="history")
