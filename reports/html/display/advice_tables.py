"""These tables support the advice, in the terminal and on the page."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from gradnoise.estimators.fitting.solution import Status

from ...results.backend_verdict import BackendVerdict
from ...wording import counted, duration, estimate, number, rough_duration
from ..backend_wording import BY_HAND
from ..content import Table

if TYPE_CHECKING:
    from ...advice.answer import Advice
    from ...advice.race import Entry


def tables(advice: Advice, narrow: bool = False) -> list[Table]:
    """Return the tables that have rows. With `narrow`, keep only what fits in a terminal."""
    left_out = Table("Left out", ["name", "reason"], list(advice.left_out.items()))
    found = [_race_table(advice, narrow), _backend_table(advice), _components_table(advice)]
    found += [left_out] if narrow else [_prediction_table(advice), left_out]
    return [table for table in found if table.rows]


def entry_label(advice: Advice, entry: Entry) -> str:
    """Name a configuration, and its backend too if the race had more than one."""
    mixed = len({e.candidate.backend for e in advice.race}) > 1
    return f"{entry.candidate.label}, on {entry.candidate.backend}" if mixed else entry.candidate.label


def shortfall(entry: Entry) -> str:
    """Say how near the target the best of an entry's fits came."""
    run = min(entry.runs, key=lambda run: run.gap)
    if run.gap == math.inf:
        return "not finite"
    return f"{number(run.gap, 2)} nats off at {rough_duration(run.seconds)}"


def _race_row(advice: Advice, entry: Entry) -> list[str]:
    diverged_in_search = sum(run.status is Status.DIVERGED for run in entry.search)
    return [
        entry_label(advice, entry),
        f"{entry.step_size:g}",
        duration(*entry.seconds) if entry.seconds else shortfall(entry),
        estimate(entry.steps),
        f"{entry.count(Status.CONVERGED)}/{len(entry.runs)}" + ("" if entry.finals else "*"),
        f"{entry.count(Status.DIVERGED)} ({diverged_in_search}/{len(entry.search)})",
        estimate(entry.predicted),
        estimate(entry.measured),
    ]


def _race_table(advice: Advice, narrow: bool) -> Table:
    rows = [_race_row(advice, entry) for entry in advice.race]
    header = ["configuration", "step size", "time", "steps", "arrived", "diverged", "predicted", "measured"]
    note = (
        "Diverged: at this step size (and in the whole search). Predicted, measured: variance at the optimum."
    )
    if narrow:
        kept = [header.index(name) for name in ("configuration", "step size", "time", "arrived")]
        header, *rows = ([row[column] for column in kept] for row in (header, *rows))
        note = ""
    if not all(e.finals for e in advice.race):
        note += " * From the search, without fresh seeds."
    return Table(
        f"The race to within {number(advice.within)} nats of the best ELBO", header, rows, note.strip()
    )


def _backend_table(advice: Advice) -> Table:
    verdict = advice.verdict or BackendVerdict(())
    rows = [
        [t.name, duration(*t.step), f"{t.compile_seconds:.2f} s", estimate(verdict.pays_after(t))]
        for t in verdict.times
    ]
    title = f"A training step of {advice.timed.label if advice.timed else ''}"
    return Table(
        title, ["backend", "a step", "compiling", "pays after steps"], rows, BY_HAND if len(rows) > 1 else ""
    )


def _components_table(advice: Advice) -> Table:
    order = list(dict.fromkeys(estimator for estimator, _ in advice.splits))
    rows = [
        [estimator if s.exact else f"{estimator}†", point, *map(estimate, (s.noise, s.data, s.interaction))]
        for (estimator, point), s in sorted(advice.splits.items(), key=lambda item: order.index(item[0][0]))
    ]
    note = "K particles on B rows have the variance noise/K + (data + interaction/K)/B."
    if not all(components.exact for components in advice.splits.values()):
        note += " † Only roughly: its particles are not independent terms."
    return Table("The variance's parts", ["estimator", "at", "noise", "data", "interaction"], rows, note)


def _prediction_table(advice: Advice) -> Table:
    """Tabulate the leading estimator's predicted variance, by batch and by particles."""
    estimator = advice.race[0].candidate.estimator if advice.race else next(iter(advice.splits))[0]
    cells = {(c.batch, c.particles): v for c, v in advice.predictions if c.estimator == estimator}
    batches, particles = dict.fromkeys(batch for batch, _ in cells), sorted({k for _, k in cells})
    rows = [[batch, *(estimate(cells.get((batch, k))) for k in particles)] for batch in batches]
    header = ["", *(counted(k, "particle") for k in particles)]
    return Table(f"Predicted variance of {estimator} at the optimum", header, rows)
