"""These functions set the measurements in a table of results against their bounds."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from gradnoise.estimators.bounds.kinds import proved_limit, tightest_bound
from gradnoise.estimators.profiling.profiler import FEWEST_TO_JUDGE

from .schema import Row

SIGMAS = 5.0  # a page holds thousands of comparisons, and many bounds are attained exactly
# The first of each that a cell has. On single rows the paper's matrix bound is `matrix` itself.
PAPERS_BOUNDS = {"paper_upper": ("matrix-published", "matrix", "scalar"), "paper_lower": ("worst-case",)}
RUN = ["cell", "machine", "commit", "versions"]  # what identifies one measurement of a cell


def bound_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Return the bounds' rows, with `measured`, `measured_se`, `ratio`, `judged`, `allowed` and `exceeded`.

    A bound is judged only on enough draws, and without heavy tails.
    """
    measured = table[table.metric.isin(["esn", "variance"])][[*RUN, "metric", "value", "se"]]
    measured = measured.rename(columns={"metric": "of", "value": "measured", "se": "measured_se"})
    rows = table[table.metric == "bound"].merge(measured, on=[*RUN, "of"])
    ratio = rows.value / rows.measured.where(rows.measured > 0)
    excess = (rows.measured - rows.value) * np.where(rows.side == "upper", 1, -1)
    # Heavy tails make an estimate and its error too small together, so a floor is judged
    # by the error that the estimate would have if it stood at the floor.
    error = rows.measured_se * ratio.fillna(1).clip(lower=1)
    blur = rows[RUN].merge(table[table.metric == "rounding"][[*RUN, "value"]], "left", RUN).value.fillna(0)
    rounding = rounding_allowance(rows.value, rows["dtype"], blur)
    heavy = table[(table.metric == "heavy_tails") & (table.value > 0)].set_index(RUN).index
    judged = ~(rows.draws.astype(float) < FEWEST_TO_JUDGE) & ~rows.set_index(RUN).index.isin(heavy)
    allowed = SIGMAS * error + rounding
    return rows.assign(ratio=ratio, judged=judged, allowed=allowed, exceeded=judged & (excess > allowed))


def rounding_allowance(bound: Any, dtype: Any, blur: Any) -> Any:
    """Return how far rounding may take a measurement past a bound. `blur` is the metric `rounding`.

    Where terms cancel, the variance that is left may be no more than their rounding error.
    """
    return (bound + 1e-3) * np.where(dtype == "float64", 1e-9, 1e-3) + blur * (2 * np.sqrt(bound) + blur)


def exceeded_bounds(table: pd.DataFrame) -> pd.DataFrame:
    """Return the proved bounds that a measurement passes by more than its sampling error."""
    rows = bound_ratios(table)
    return rows[rows.exceeded & (rows.status == "proved")]


def mismatch_detail(row: Row) -> str:
    """Describe an `implements_z` that is past its limit. asv stores the number, and not its sentence."""
    side = "above" if row["value"] > 0 else "below"
    return (
        row.get("note") or f"Its variance is well {side} that of the estimator that it claims to implement."
    )


def bracketed_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return the cells whose variance is judged against a proved bound, with the `rise` that exceeds one.

    That is a multiple of the measured variance, and is infinite where there is no ceiling.
    """
    rows = bound_ratios(table).query("judged and status == 'proved' and of == 'variance'")
    rise = (rows.value + rows.allowed) / rows.measured.where(rows.measured > 0)
    return rise.where(rows.side == "upper", np.inf).groupby(rows.cell).min().to_frame("rise")


def _bounds_by_cell(bounds: pd.DataFrame) -> dict[str, list[Any]]:
    """Group rows of bounds by their cell. Each row reads like a `Bound`, and has its label as `Index`."""
    cells = defaultdict(list)
    for row in bounds[["cell", "side", "of", "value", "status"]].dropna().itertuples():
        cells[row.cell].append(row)
    return cells


def tightest(ratios: pd.DataFrame, side: str) -> pd.DataFrame:
    """Keep each cell's best proved bound on the variance from one side, with the tightest of all first."""
    best: list[Any] = [tightest_bound(bounds, side) for bounds in _bounds_by_cell(ratios).values()]
    rows = ratios.loc[[row.Index for row in best if row]]
    return rows.sort_values("value", ascending=side == "upper", kind="stable")


def brackets(table: pd.DataFrame, of: str = "variance") -> pd.DataFrame:
    """Return each measurement of `of`, with what theory says about it.

    `floor` and `ceiling` are the tightest proved bounds, or the exact value. `paper_lower` and `paper_upper`
    are the bounds of Domke (2019), with `paper_lower_proved` and `paper_upper_proved`. What is absent is NaN.
    """
    rows, known = table[table.metric == of], table[table.of == of]
    bounds = known[known.metric == "bound"]
    by_cell = _bounds_by_cell(bounds)
    exact = known[known.metric == "exact"].groupby("cell").value.first().dropna().to_dict()
    for name, side in (("floor", "lower"), ("ceiling", "upper")):
        limits = [
            proved_limit(by_cell.get(cell, ()), exact.get(cell), side, np.nan, of) for cell in rows.cell
        ]
        rows = rows.assign(**{name: np.array(limits, float)})
    for column, names in PAPERS_BOUNDS.items():
        own = (
            pd.concat([bounds[bounds.name == name] for name in names])
            .drop_duplicates("cell")
            .set_index("cell")
        )
        value = rows.cell.map(own.value).astype(float)
        rows = rows.assign(**{column: value, f"{column}_proved": rows.cell.map(own.status) == "proved"})
    return rows
