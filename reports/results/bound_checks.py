"""Measurements set against their bounds."""

import numpy as np
import pandas as pd

from gradnoise.estimators.profiling.profiler import FEWEST_TO_JUDGE

from .schema import Row

SIGMAS = 5.0  # a page holds thousands of comparisons, and many bounds are attained exactly
# The first of each that a cell has. On single rows the paper's matrix bound is `matrix` itself.
PAPERS_BOUNDS = {"paper_upper": ("matrix-published", "matrix", "scalar"), "paper_lower": ("worst-case",)}
RUN = ["cell", "machine", "commit", "versions"]  # what identifies one measurement of a cell


def bound_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """The bound rows, with `measured`, `measured_se`, `ratio`, `judged`, `allowed` excess and `exceeded`.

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
    rounding = (rows.value + 1e-3) * np.where(rows["dtype"] == "float64", 1e-9, 1e-3)
    # Where terms cancel, the variance that is left may be no more than their rounding error.
    blur = rows[RUN].merge(table[table.metric == "rounding"][[*RUN, "value"]], "left", RUN).value.fillna(0)
    rounding += blur * (2 * np.sqrt(rows.value) + blur)
    heavy = table[(table.metric == "heavy_tails") & (table.value > 0)].set_index(RUN).index
    judged = ~(rows.draws.astype(float) < FEWEST_TO_JUDGE) & ~rows.set_index(RUN).index.isin(heavy)
    allowed = SIGMAS * error + rounding
    return rows.assign(ratio=ratio, judged=judged, allowed=allowed, exceeded=judged & (excess > allowed))


def exceeded_bounds(table: pd.DataFrame) -> pd.DataFrame:
    """The proved bounds that a measurement passes by more than its sampling error."""
    rows = bound_ratios(table)
    return rows[rows.exceeded & (rows.status == "proved")]


def mismatch_detail(row: Row) -> str:
    """Describe an `implements_z` that is past its limit. asv stores the number, and not its sentence."""
    side = "above" if row["value"] > 0 else "below"
    return (
        row.get("note") or f"Its variance is well {side} that of the estimator that it claims to implement."
    )


def bracketed_cells(table: pd.DataFrame) -> pd.DataFrame:
    """The cells whose variance is judged against a proved bound, with the `rise` that would exceed one.

    That is a multiple of the measured variance, and is infinite where there is no ceiling.
    """
    rows = bound_ratios(table).query("judged and status == 'proved' and of == 'variance'")
    rise = (rows.value + rows.allowed) / rows.measured.where(rows.measured > 0)
    return rise.where(rows.side == "upper", np.inf).groupby(rows.cell).min().to_frame("rise")


def tightest(ratios: pd.DataFrame, side: str) -> pd.DataFrame:
    """For each cell, its best proved bound on the variance from one side."""
    rows = ratios[(ratios.of == "variance") & (ratios.side == side) & (ratios.status == "proved")]
    return rows.sort_values("value", ascending=side == "upper", kind="stable").drop_duplicates("cell")


def brackets(table: pd.DataFrame, of: str = "variance") -> pd.DataFrame:
    """Each measurement of `of`, with what theory says about it.

    `floor` and `ceiling` are the tightest proved bounds, or the exact value. `paper_lower` and `paper_upper`
    are the bounds of Domke (2019), with `paper_lower_proved` and `paper_upper_proved`. What is absent is NaN.
    """
    rows, known = table[table.metric == of], table[table.of == of]
    bounds = known[known.metric == "bound"]
    proved, exact = (
        bounds[bounds.status == "proved"],
        known[known.metric == "exact"].groupby("cell").value.first(),
    )
    for name, side, best in (("floor", "lower", "max"), ("ceiling", "upper", "min")):
        tightest = proved[proved.side == side].groupby("cell").value.agg(best)
        rows = rows.assign(**{name: rows.cell.map(exact).astype(float).fillna(rows.cell.map(tightest))})
    for column, names in PAPERS_BOUNDS.items():
        own = (
            pd.concat([bounds[bounds.name == name] for name in names])
            .drop_duplicates("cell")
            .set_index("cell")
        )
        value = rows.cell.map(own.value).astype(float)
        rows = rows.assign(**{column: value, f"{column}_proved": rows.cell.map(own.status) == "proved"})
    return rows
