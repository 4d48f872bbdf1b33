"""The table seen one sweep at a time: what varies in it, and what to call each value."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

import pandas as pd

from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.rules.objectives import OBJECTIVES

from ..options.config import MODEL_OPTIONS, OPTIONS
from ..options.problems import GENERATED
from ..results.backend_verdict import BackendVerdict
from ..results.schema import SETTINGS, SVI
from ..results.table import to_rows
from ..wording import counted

AXIS_TITLES = {
    "dim": "dimension d",
    "base": "base distribution",
    "sampling": "subsampling scheme",
    "at": "step of the fit",
    "data": "data set",
    "rows": "rows N",
}
# By metric: what to call it, and what a reader should know about it.
COSTS = {
    "step_seconds": ("time per step", "One step inside a loop, compiled where the backend can."),
    "gradient_seconds": ("time per gradient", "A single call, with its noise drawn and its result awaited."),
    "draw_seconds": ("time per profiled draw", "The profiler's cost for each draw, after compilation."),
    "memory_bytes": (
        "memory growth (MB)",
        "What a profile adds to a process that already holds its data and framework, compilation included. "
        "It is measured once. It levels off as soon as the draws fill the profiler's blocks.",
    ),
}
RIVAL_OPTIONS = ("estimator", "noise")  # their values compete on one problem, and so share axes
FIT_OPTIONS = (*MODEL_OPTIONS, "base", "family", "at")  # those on which q and its ELBO depend
_SELF_EXPLAINING = ("data", "model", "estimator", "backend", "dtype", "device")
_IN_CAPTIONS = ("estimator", "base", "family", "sampling", "batch_size", "particles", "noise", "at", "dtype")
POINT_NAMES = {"start": "the start", "fit": "the fit"}
_SUFFIXES = ("base", "family", "noise", "coordinates")


class Contest(NamedTuple):
    options: pd.Series  # one of its rows
    verdict: BackendVerdict


@dataclass(frozen=True, eq=False)
class SweepView:
    """The rows of one sweep that were measured."""

    name: str
    rows: pd.DataFrame
    is_svi: bool = False  # Such a view has an answer and a table of its own, and no part in any other.

    @property
    def axis(self) -> str:
        return str(self.rows.axis.iloc[0])

    def metric(self, *names: str) -> pd.DataFrame:
        return self.rows[self.rows.metric.isin(names)]

    @cached_property
    def heavy_cells(self) -> set[str]:
        """In these cells a variance is probably too small, and its error means nothing."""
        return set(self.metric("heavy_tails").query("value > 0").cell)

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

    @property
    def rivals(self) -> list[str]:
        return [name for name in self.swept if name in RIVAL_OPTIONS and self.rows[name].nunique() > 1]

    @property
    def is_ranking(self) -> bool:
        return bool(self.rivals) and len(self.metric("variance")) > 1

    @property
    def mixes_objectives(self) -> bool:
        return self.rows.objective.nunique() > 1

    @property
    def is_about_the_elbo(self) -> bool:
        """Or about the energy, whose variance also falls as 1/K."""
        return all(name in OBJECTIVES and OBJECTIVES[name].linear for name in self.rows.objective.unique())

    @property
    def is_peers(self) -> bool:
        return bool(self.rows.task.str.startswith("peers").all())

    @cached_property
    def contests(self) -> list[Contest]:
        """Each configuration on which two or more backends took turns."""
        return [
            Contest(ratios.iloc[0], BackendVerdict.of(to_rows(self.rows[self.rows.cell.isin(ratios.cell)])))
            for _, ratios in grouped(self.metric("step_ratio"), self.besides("backend"))
            if len(ratios)
        ]

    def besides(self, *options: str) -> list[str]:
        """The swept options other than these."""
        return [name for name in self.swept if name not in options]

    def others(self, *used: str) -> list[str]:
        """The same, without the x axis."""
        return self.besides(self.axis, *used)

    def setting(self) -> str:
        """The options that are the same throughout and not the default, as a sentence."""
        first = self.rows.iloc[0]
        fixed = [] if "data" in self.swept else [label("data", first.data)]
        if self.is_peers and len(made := self.rows[self.rows.data.isin(GENERATED)]):
            fixed.append(f"{made.data.iloc[0]} with {made.n.iloc[0]:,} rows and d = {made.d.iloc[0]}")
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
    if table.empty:
        return
    size = table.cell.map(table[table.metric == "esn"].groupby("cell").value.max()).astype(float)
    rounding = size.fillna(1).clip(lower=1) * table["dtype"].map({"float64": 1e-16}).fillna(1e-11)
    plain = [name for name, rule in ESTIMATORS.items() if rule.pathwise == "energy"]
    cancelled = table.metric.str.startswith("variance") | (table.of == "variance")
    cancelled &= ~table.estimator.isin(plain)
    cancelled &= table.value < rounding
    table = table.assign(value=table.value.mask(cancelled, 0.0), se=table.se.mask(cancelled, 0.0))
    heavy = table.cell[(table.metric == "heavy_tails") & (table.value > 0)]
    doubtful = table.cell.isin(heavy) & table.metric.str.startswith(("variance", "esn"))
    table = table.assign(se=table.se.mask(doubtful, 0.0))  # so that no figure gives it an error bar
    table = table.assign(estimator=table.estimator.replace(_own_names(table)))
    is_svi = table.cell.isin(table.cell[table.objective == SVI])
    if is_svi.any():  # They are all compared in one view, whichever sweeps they came from.
        yield SweepView("Your own SVI", table[is_svi], is_svi=True)
    for name, rows in table[~is_svi].groupby("sweep", sort=False):
        if {"time", "loop"} <= set(rows.task):  # each has its own kind of step, under one metric
            yield SweepView(str(name), rows[rows.task != "loop"])
            yield SweepView(f"{name}, with no optimiser", rows[rows.task == "loop"])
        else:
            yield SweepView(str(name), rows)


def _own_names(table: pd.DataFrame) -> dict[str, str]:
    """Return the name of each estimator that was given as `file.py:name`, unless another has it too."""
    names = {reference: reference.rpartition(".py:")[2] for reference in table.estimator.unique()}
    stated = table[table.metric == "estimator_name"]
    names |= dict(zip(stated.estimator, stated.note, strict=True))
    taken = Counter([*names.values(), *(name for name in ESTIMATORS if name not in names)])
    return {reference: name for reference, name in names.items() if taken[name] == 1 and name != reference}


def short(option: str, value: Any) -> str:
    """A value where its option is clear from the context."""
    if option in ("data", "at") or (option == "estimator" and ".py:" in str(value)):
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
    if option == "objective":
        return f"for {OBJECTIVES[text].title if text in OBJECTIVES else text}"
    if option == "rescale":
        return "rescaled" if value else "not rescaled"
    return {"at": f"at {POINT_NAMES.get(text, text)}", "dim": f"d = {text}"}.get(
        option, f"{option.replace('_', ' ')} {text}"
    )


def grouped(rows: pd.DataFrame, options: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The rows for each combination of `options`, in the order measured, with its label."""
    if not options:
        yield "", rows
        return
    for values, part in rows.groupby(list(options), sort=False, dropna=False):
        yield ", ".join(label(option, value) for option, value in zip(options, values, strict=True)), part


def problem_of(rows: pd.DataFrame) -> tuple[str, ...]:
    """What posterior these rows are about. Panels on the same one share their y axis."""
    return tuple(map(str, rows[[*MODEL_OPTIONS]].iloc[0]))


def cost_topic(view: SweepView, metric: str) -> str:
    """The section of the page where this cost belongs."""
    if view.is_peers:
        return "peers"
    return "profiler" if metric in ("draw_seconds", "memory_bytes") else "backends"
