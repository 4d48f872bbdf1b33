"""Placing an option's values along an axis, and estimates with their error bars on it."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from ...options.points import step_number
from ...wording import number
from ..sweeps import AXIS_TITLES, short
from .style import TICK_GAP, literal_text, log_ticks, name_label, text_inches

NARROWEST = 2.5  # inches across a panel


class XAxis:
    """Positive numbers and the steps of a fit lie on a log scale. Anything else is a category."""

    def __init__(self, option: str, rows: pd.DataFrame) -> None:
        self.option, values = option, list(dict.fromkeys(rows[option]))
        self.title = AXIS_TITLES.get(option, option.replace("_", " "))
        steps = {v: step for v in values if option == "at" and (step := step_number(v))}
        numeric = all(isinstance(v, int | float) and not isinstance(v, bool) and v > 0 for v in values)
        self.places: dict[Any, float]
        one_run = len({v.partition(":")[0] for v in steps}) == 1
        if len(steps) > 1 and one_run and set(values) <= {*steps, "fit"}:
            self.places = {v: steps.get(v, 6 * max(steps.values())) for v in values}
            decades = [v for v, step in steps.items() if str(step).strip("0") == "1"]
            self.ticks = {v: number(steps[v]) for v in (decades if len(decades) > 1 else steps)}
            self.ticks |= {"fit": "optimum"} if "fit" in values else {}
        elif numeric and len(values) > 1:
            self.places, self.ticks = {v: v for v in values}, {v: number(v, 7) for v in values}
        else:
            self.places = {v: i for i, v in enumerate(values)}
            self.ticks = {v: name_label(short(option, v)) for v in values}
            self.title = "point" if option == "at" else self.title
        self.ordered = 0 not in self.places.values()
        widths = [text_inches(text) for text in self.ticks.values()]
        needed = max(((a + b) / 2 + TICK_GAP for a, b in pairwise(widths)), default=0.0)
        crowded = not self.ordered and needed > NARROWEST / (len(widths) + 0.2)
        self.slant = 0 if not crowded else 35 if len(widths) <= 8 else 90  # degrees
        # The inches that its labels and its title need.
        self.room = 0.62 + max(widths) * math.sin(math.radians(self.slant))

    def of(self, rows: pd.DataFrame) -> np.ndarray:
        return np.array([self.places[value] for value in rows[self.option]], dtype=float)

    def aside(self, places: Any, shift: float) -> Any:
        """Move places by a share of a category's width, or on a log scale by as much as will show."""
        if not self.ordered:
            return places + shift
        return places * (max(self.places.values()) / min(self.places.values())) ** (shift / 12)

    def finish(self, ax: Axes, title: str, y_label: str, seconds: bool = False, log: bool = True) -> None:
        if self.ordered:
            ax.set_xscale("log")
            ax.xaxis.set_minor_locator(NullLocator())
        else:
            ax.set_xlim(-0.6, len(self.places) - 0.4)
            ax.xaxis.grid(False)
        slant: Any = (
            {"rotation": self.slant, "ha": "right", "va": "center", "rotation_mode": "anchor"}
            if self.slant
            else {}
        )
        ax.set_xticks([self.places[value] for value in self.ticks], list(self.ticks.values()), **slant)
        if log:
            log_y(ax, seconds)
        ax.set(xlabel=self.title, ylabel=y_label, title=literal_text(title, 36))


def log_y(ax: Axes, seconds: bool = False) -> None:
    if ax.dataLim.y1 > 0:
        ax.set_yscale("log", nonpositive="clip")
        low, high = ax.dataLim.minposy, ax.dataLim.y1
        margin = max((high / low) ** 0.06, 1.15)
        ax.set_ylim(low / margin, high * margin)
        log_ticks(ax.yaxis, seconds)


def draw_estimates(ax: Axes, axis: XAxis, rows: pd.DataFrame, shift: float = 0.0, **style: Any) -> None:
    """Points with error bars, joined where the axis is ordered. `shift` moves them aside."""
    x, y = axis.aside(axis.of(rows), shift), rows.value.to_numpy()
    joined = {"linestyle": "-" if axis.ordered else ""}
    sns.lineplot(x=x, y=y, ax=ax, estimator=None, markeredgewidth=0, zorder=5, **joined | style)
    error = 2 * rows.se.fillna(0).to_numpy()
    lower = np.where(y > 0, np.minimum(error, 0.9 * np.abs(y)), error)  # a log axis has no zero to reach
    ax.errorbar(x, y, [lower, error], fmt="none", ecolor=style["color"], capsize=2, linewidth=1, zorder=5)


def draw_series(ax: Axes, axis: XAxis, parts: dict[str, pd.DataFrame], styles: dict[str, Any]) -> None:
    """Each series stands a little aside, so that none is hidden under an equal one."""
    for name, rows in parts.items():
        shift = (list(styles).index(name) - (len(styles) - 1) / 2) * 0.6 / len(styles)
        draw_estimates(ax, axis, rows, shift, **styles[name])
