"""The table seen one sweep at a time: what varies in it, and what to call each value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pandas as pd

from gradnoise.estimators.measuring.moments import Estimate
from gradnoise.estimators.measuring.timing import tied
from gradnoise.estimators.rules import ESTIMATORS

from ..options.config import MODEL_OPTIONS, OPTIONS
from ..results.schema import SETTINGS
from ..wording import counted

AXIS_TITLES = {
    "dim": "dimension d",
    "base": "base distribution",
    "sampling": "subsampling scheme",
    "at": "step of the fit",
    "data": "data set",
    "rows": "rows N",
}
COSTS = {
    "gradient_seconds": (
        "time per gradient",
        "One call, with its noise drawn and its result awaited, after compilation. Points are medians.",
    ),
    "step_seconds": ("time per step in a loop", "One gradient step inside a loop, compiled where possible."),
    "draw_seconds": ("time per profiled draw", "The profiler's cost for each draw, after compilation."),
    "memory_bytes": (
        "memory growth (MB)",
        "What a profile adds to a process that already holds its data and framework, compilation included. "
        "It is measured once. It levels off as soon as the draws fill the profiler's blocks.",
    ),
}
FIT_OPTIONS = (*MODEL_OPTIONS, "base", "family", "at")  # those on which q and its ELBO depend
_SELF_EXPLAINING = ("data", "model", "estimator", "backend", "dtype", "device")
_IN_CAPTIONS = ("estimator", "base", "family", "sampling", "batch_size", "particles", "noise", "at", "dtype")
_SUFFIXES = ("base", "family", "noise", "coordinates")


@dataclass(frozen=True, eq=False)
class SweepView:
    """The rows of one sweep that were measured."""

    name: str
    rows: pd.DataFrame

    @property
    def axis(self) -> str:
        return str(self.rows.axis.iloc[0])

    def metric(self, *names: str) -> pd.DataFrame:
        return self.rows[self.rows.metric.isin(names)]

    @cached_property
    def swept(self) -> list[str]:
        """The options that the study varies and that differ among these rows, with the x axis first."""
        asked = {name for names in self.rows.swept.unique() for name in names.split(", ")} - {self.axis}
        return [
            self.axis,
            *(name for name in SETTINGS if name in asked and self.rows[name].astype(str).nunique() > 1),
        ]

    @property
    def compares_schemes(self) -> bool:
        return self.axis == "at" and self.rows.sampling.nunique() > 2

    def others(self, *used: str) -> list[str]:
        return [name for name in self.swept if name not in (self.axis, *used)]

    def setting(self) -> str:
        """The options that are the same throughout and not the default, as a sentence."""
        first = self.rows.iloc[0]
        fixed = [] if "data" in self.swept else [label("data", first.data)]
        for name in _IN_CAPTIONS:
            usual = first[name] in (OPTIONS[name].default, "given")
            if name == "batch_size":
                usual = bool((self.rows.sampling == "full").all())
            if name not in self.swept and not usual:
                fixed.append(label(name, first[name]) + (" estimator" if name == "estimator" else ""))
        return f" Throughout: {', '.join(fixed)}." if fixed else ""


def sweep_views(table: pd.DataFrame) -> Iterator[SweepView]:
    """A view of each sweep.

    A control variate can cancel the noise exactly. The rounding error that it leaves is shown as 0.
    """
    table = table[table.outcome == "ok"]
    size = table.cell.map(table[table.metric == "esn"].groupby("cell").value.max()).astype(float)
    rounding = size.fillna(1).clip(lower=1) * table["dtype"].map({"float64": 1e-16}).fillna(1e-11)
    plain = [name for name, rule in ESTIMATORS.items() if rule.pathwise == "energy"]
    cancelled = table.metric.str.startswith("variance") & ~table.estimator.isin(plain)
    cancelled &= table.value < rounding
    table = table.assign(value=table.value.mask(cancelled, 0.0), se=table.se.mask(cancelled, 0.0))
    for name, rows in table.groupby("sweep", sort=False):
        yield SweepView(str(name), rows)


def short(option: str, value: Any) -> str:
    """A value where its option is clear from the context."""
    if option in ("data", "estimator", "at"):
        return PurePath(str(value)).name or str(value)
    if isinstance(value, float):
        return "default" if pd.isna(value) else f"{value:g}"
    return str(value)


def label(option: str, value: Any) -> str:
    """A value that has to explain itself."""
    text = short(option, value)
    if option in _SELF_EXPLAINING:
        return text
    if option in _SUFFIXES:
        return f"{text} {option}"
    if option == "sampling":
        return "full batch" if text == "full" else f"{text} sampling"
    if option == "particles":
        return counted(int(value), "particle")
    if option == "rescale":
        return "rescaled" if value else "not rescaled"
    return {"at": f"at {text}", "dim": f"d = {text}"}.get(option, f"{option.replace('_', ' ')} {text}")


def grouped(rows: pd.DataFrame, options: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows for each combination of `options`, in the order measured, with its label."""
    if not options:
        yield "", rows
        return
    for values, part in rows.groupby(list(options), sort=False, dropna=False):
        yield ", ".join(label(option, value) for option, value in zip(options, values, strict=True)), part


def estimate(row: Any) -> Estimate:
    return Estimate(float(row.value), float(row.se))


def fastest(rows: pd.DataFrame, column: str = "backend") -> tuple[list[str], float]:
    """Those that tie for the least time, and how many times faster the best is than the next of the rest."""
    ranked = list(rows.sort_values("value").itertuples())
    best = estimate(ranked[0])
    rest = [row for row in ranked if not tied(best, estimate(row))]
    winners = [str(getattr(row, column)) for row in ranked if not any(row is other for other in rest)]
    return winners, estimate(rest[0]).value / best.value if rest else 1.0
