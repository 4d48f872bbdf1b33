"""Several of a user's own SVIs, side by side. Only those that estimate the same gradient are ranked."""

import numpy as np
import pandas as pd

from gradnoise.estimators.profiling.bias import BIAS_LIMIT

from ..wording import duration, measured_variance, with_error
from .content import Table
from .sweeps import SweepView, short

APART = 3.0  # standard errors. A time has only a few processes behind it, so two would be too few.
NOTE = (
    "Estimates ± one standard error. Only losses in one group are ranked: they share a model, a guide and "
    "the values of its parameters, so they estimate the same gradient. Equal ranks cannot be told apart."
)


def standings(view: SweepView) -> pd.DataFrame:
    """Return a row for each SVI's variance, with `who`, `group`, `seconds`, `product`, its error and `rank`.

    The rank is NaN for one that has no rival, no time or no interval.
    """
    keys, own = ["sweep", "data", "threads"], view.metric("svi").set_index("cell")
    times = view.metric("step_seconds").drop_duplicates(keys)[[*keys, "value", "se"]]
    rows = view.metric("variance").merge(
        times.set_axis([*keys, "seconds", "seconds_se"], axis=1), "left", keys
    )
    esn = view.metric("esn").set_index("cell").value
    names = rows.data.map(lambda data: short("data", data).rpartition(".py:")[2])
    rows = rows.assign(
        who=names.mask(names.duplicated(keep=False), rows.data + ", " + rows.sweep),
        group=_groups(rows.assign(fingerprint=rows.cell.map(own.name), esn=rows.cell.map(esn))),
        noisiest=rows.cell.map(own.note),
        heavy_tails=rows.cell.isin(view.heavy_cells),
        product=rows.value * rows.seconds,
        product_se=np.hypot(rows.se * rows.seconds, rows.value * rows.seconds_se.fillna(rows.seconds)),
        rank=np.nan,
    )
    for _, rivals in rows[rows["product"].notna() & ~rows.heavy_tails].groupby("group"):
        product, se = rivals["product"].to_numpy(), rivals.product_se.to_numpy()
        if len(rivals) > 1:  # A rank is one more than the number of rivals that are shown to be better.
            rows.loc[rivals.index, "rank"] = 1 + (
                product[:, None] - product > APART * np.hypot(se[:, None], se)
            ).sum(1)
    return rows.sort_values(["group", "product"], kind="stable")


def _groups(rows: pd.DataFrame) -> list[int]:
    """Those in one group have one fingerprint, and mean gradients of one length.

    The lengths show what a fingerprint cannot see, such as a global variable that scales the loss.
    """
    draws = rows.draws.astype(float)
    square = (rows.esn - rows.value).clip(lower=0).to_numpy()
    error = (
        np.sqrt(4 * square * rows.value / draws + 2 * (rows.value / draws) ** 2).to_numpy() + 1e-4 * square
    )
    prints, firsts = rows.fingerprint.to_numpy(), []
    for i in range(len(rows)):
        differ = np.abs(square - square[i]) > BIAS_LIMIT * np.hypot(error, error[i])
        firsts.append(int(np.argmax((prints == prints[i]) & ~differ)))
    return [*(pd.factorize(np.array(firsts))[0] + 1)]


def variance_text(row: pd.Series) -> str:
    return measured_variance(row.value, row.se, row.heavy_tails)


def svi_table(view: SweepView) -> Table:
    rows = [
        [
            *(row.who, row.family, row.model, row.particles, f"{row.d:,}", variance_text(row)),
            "–" if pd.isna(row.seconds) else duration(row.seconds, row.seconds_se),
            "–" if pd.isna(row["product"]) or row.heavy_tails else with_error(row["product"], row.product_se),
            *(row.group, "–" if pd.isna(row["rank"]) else int(row["rank"]), row.noisiest),
        ]
        for _, row in standings(view).iterrows()
    ]
    header = ["SVI", "guide", "loss", "particles", "parameters", "variance", "step", "variance × seconds"]
    return Table(
        "Each one's variance and time", [*header, "group", "rank", "noisiest parameter"], rows, NOTE, "svi"
    )
