"""The table seen one sweep at a time: what varies in it, and what to call each value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

import pandas as pd

from gradnoise.estimators.moments import Estimate
from gradnoise.estimators.timing import tied

from .config import MODEL_OPTIONS, OPTIONS
from .table import SETTINGS
from .wording import counted

AXIS_TITLES = {
    "dim": "dimension d",
    "base": "base distribution",
    "sampling": "subsampling scheme",
    "at": "step of the fit",
    "data": "data set",
    "rows": "rows N",
}
FIT_OPTIONS = (*MODEL_OPTIONS, "base", "family", "at")  # those on which q and its ELBO depend
_SELF_EXPLAINING = ("data", "model", "estimator", "backend", "dtype", "device")
_SUFFIXES = ("base", "family", "noise", "coordinates")


@dataclass(frozen=True, eq=False)
class View:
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
        """The options that vary, less those that only follow from others, as a data set's model does."""
        chosen = [self.axis]
        for name in SETTINGS:
            if name not in chosen and self.rows[name].astype(str).nunique() > 1 and self._asked_for(name):
                chosen.append(name)
        return chosen

    def _asked_for(self, name: str) -> bool:
        """Whether cells differ in it as configured, and not just as resolved."""
        asked = self.rows.cell.drop_duplicates().str.extract(rf" {name}=(.*?)(?: \w+=|$)", expand=False)
        return asked.fillna("").nunique() > 1

    def others(self, *used: str) -> list[str]:
        return [name for name in self.swept if name not in (self.axis, *used)]

    def setting(self) -> str:
        """The options that are the same throughout and not the default, as a sentence."""
        first = self.rows.iloc[0]
        fixed = [] if "data" in self.swept else [label("data", first.data)]
        for name in (
            "estimator",
            "base",
            "family",
            "sampling",
            "batch_size",
            "particles",
            "noise",
            "at",
            "dtype",
        ):
            usual = first[name] in (OPTIONS[name].default, "given")
            if name == "batch_size":
                usual = bool((self.rows.sampling == "full").all())
            if name not in self.swept and not usual:
                fixed.append(label(name, first[name]) + " estimator" * (name == "estimator"))
        return f" Throughout: {', '.join(fixed)}." if fixed else ""


def views(table: pd.DataFrame) -> Iterator[View]:
    """A control variate can cancel the noise exactly. The rounding error that it leaves is shown as 0."""
    table = table[table.outcome == "ok"]
    size = table.cell.map(table[table.metric == "esn"].groupby("cell").value.max()).astype(float)
    rounding = size.fillna(1).clip(lower=1) * table["dtype"].map({"float64": 1e-16}).fillna(1e-11)
    cancelled = table.metric.str.startswith("variance") & ~table.estimator.isin(["energy", "reparam"])
    cancelled &= table.value < rounding
    table = table.assign(value=table.value.mask(cancelled, 0.0), se=table.se.mask(cancelled, 0.0))
    for name, rows in table.groupby("sweep", sort=False):
        yield View(str(name), rows)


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


def split(rows: pd.DataFrame, options: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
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
