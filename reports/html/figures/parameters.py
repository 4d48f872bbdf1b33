"""The noise in each parameter's gradient."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes

from ..content import CaptionedFigure
from .pictures import NEUTRAL
from .style import log_ticks, name_label, panel_figure, text_inches

PANELS = {
    "scaled_variance": ("In units of q's spread", "variance in m × sd²"),
    "variance_m": ("In the model's own units", "variance in m"),
    "snr": ("Signal against noise", "|mean| ÷ √variance, in m"),
}


def parameter_figure(
    shown: Mapping[str, Sequence[dict[str, Any]]],
    caption: str,
    columns: Mapping[str, tuple[str, str]] = PANELS,
) -> CaptionedFigure:
    """Draw each site's coordinates, with the noisiest site first. A column has a title and a label."""
    labels = [name_label(name) for name in shown]
    panels = [partial(_dots, [*shown.values()], labels, key, *titles) for key, titles in columns.items()]
    return panel_figure(
        "Which parameter is noisy", caption, panels, {}, left=max(map(text_inches, labels)) + 0.3
    )


def _dots(
    groups: list[Sequence[dict[str, Any]]], labels: list[str], key: str, title: str, x_label: str, ax: Axes
) -> None:
    points = [
        (place + 0.6 * ((i + 0.5) / len(rows) - 0.5), row[key], 2 * (row[f"{key}_se"] or 0.0))
        for place, rows in enumerate(groups)
        for i, row in enumerate(rows)
        if row[key]
    ]
    if points:
        y, x, error = np.array(points).T
        ax.errorbar(
            x, y, xerr=[np.minimum(error, 0.9 * x), error], fmt="none", ecolor="#999999", linewidth=0.8
        )
        sns.scatterplot(x=x, y=y, color=NEUTRAL, s=26 if len(x) < 100 else 8, linewidth=0, zorder=5, ax=ax)
        margin = max((x.max() / x.min()) ** 0.08, 1.4)
        ax.set(xscale="log", xlim=(x.min() / margin, x.max() * margin))
        log_ticks(ax.xaxis)
    else:
        ax.text(0.5, 0.5, "no noise", transform=ax.transAxes, ha="center")
    ax.set_yticks(range(len(labels)), labels)
    ax.set(title=title, xlabel=x_label, ylim=(len(labels) - 0.5, -0.5))
