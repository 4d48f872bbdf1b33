"""Rivals set against each other: estimators by variance and by variance × time, and schemes by their gain."""

import numpy as np
import pandas as pd

from ..results.bound_checks import brackets
from .sweeps import RIVAL_OPTIONS, SweepView, short


def cost_metric(view: SweepView) -> str:
    """A training step or, where some rival has no step of its own to compare, a single call.

    The first release timed no steps, and a finished function's step has our Adam around it, in NumPy.
    """
    finished = len(view.metric("own_noise")) and len(view.metric("gradient_seconds"))
    return "step_seconds" if len(view.metric("step_seconds")) and not finished else "gradient_seconds"


def ranking(view: SweepView) -> tuple[pd.DataFrame, list[str]]:
    """The rows of `brackets` with `who`, `bias_z`, `heavy_tails`, and the least `seconds` and `product`.

    The options that separate one ranking from another come second. Gradients of different objectives are
    different vectors, so they are never in one ranking.
    """
    facets = [*view.besides(*RIVAL_OPTIONS, "backend"), *(["objective"] if view.mixes_objectives else [])]
    keys = [*RIVAL_OPTIONS, *facets]
    rows = brackets(view.rows).drop_duplicates(keys)
    timed = [key for key in keys if key != "at"]
    rows = rows.merge(_fastest_times(view.metric(cost_metric(view)), timed), on=timed, how="left")
    bias = view.metric("bias_z").set_index("cell").value
    who = [
        short("estimator", e) + ("" if n == "iid" else f" + {n}")
        for e, n in zip(rows.estimator, rows.noise, strict=True)
    ]
    return rows.assign(
        who=who,
        bias_z=rows.cell.map(bias),
        heavy_tails=rows.cell.isin(view.heavy_cells),
        product=rows.value * rows.seconds,
        product_se=np.hypot(rows.se * rows.seconds, rows.value * rows.seconds_se.fillna(0)),
    ), facets


def _fastest_times(times: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """A gradient costs the same at every point, so its times at several are pooled as repeats."""
    repeats = times.groupby([*keys, "backend"], sort=False, dropna=False)
    error = np.fmax(repeats.value.std(), repeats.se.mean()) / np.sqrt(repeats.size())
    pooled = pd.DataFrame({"seconds": repeats.value.median(), "seconds_se": error}).reset_index()
    return pooled.rename(columns={"backend": "timed_on"}).sort_values("seconds").drop_duplicates(keys)


def gains(view: SweepView) -> pd.DataFrame:
    """Uniform sampling's variance ÷ each scheme's, from exact values where all of them are known."""
    keys, rows = [name for name in view.swept if name != "sampling"], view.metric("variance")
    exact = view.metric("exact").query("of == 'variance'").set_index("cell").value
    known = rows.cell.map(exact)
    rows = rows.assign(value=known.fillna(rows.value), se=rows.se.where(known.isna(), 0.0))
    rows = rows[rows.value > 0]
    uniform = rows[rows.sampling == "uniform"][[*keys, "value", "se"]]
    rows = rows[rows.sampling != "uniform"].merge(uniform, on=keys, suffixes=("", "_uniform"))
    gain = rows.value_uniform / rows.value
    return rows.assign(
        gain=gain, gain_se=gain * np.hypot(rows.se / rows.value, rows.se_uniform / rows.value_uniform)
    )


def signal_to_noise(view: SweepView) -> pd.DataFrame:
    """The length of the mean gradient ÷ the root of the variance, where the draws show that it is not 0.

    The error allows for all of the noise lying along the mean, so it is on the large side.
    """
    rows = view.metric("variance").query("value > 0")
    square = (rows.cell.map(view.metric("esn").set_index("cell").value) / rows.value - 1).clip(lower=0)
    draws = rows.draws.astype(float)
    error = np.sqrt(4 * square / draws + 2 / draws**2 + (square * rows.se / rows.value) ** 2)
    ratio = np.sqrt(square.where(square > 2 * error))
    return rows.assign(value=ratio, se=error / (2 * ratio)).dropna(subset="value")


def leaders(rows: pd.DataFrame, column: str) -> pd.DataFrame:
    """The rows of one ranking that are least in `value` or `product`, to within two standard errors."""
    error = rows["se" if column == "value" else "product_se"]
    best = rows[column].idxmin()
    return rows[rows[column] - rows[column][best] <= 2 * np.hypot(error, error[best])]
