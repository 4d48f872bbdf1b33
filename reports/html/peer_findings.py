"""Findings from the comparison with other libraries."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gradnoise.estimators.profiling.moments import Estimate

from ..options.problems import GENERATED
from ..results.schema import BASELINES, FLOOR, FUSED, OURS, PEER_LIBRARIES
from ..wording import listed, number
from .content import Statement
from .sweeps import short

# For each of our backends, the rivals whose fastest it is set against.
RIVALS = {
    "jax": (("NumPyro", "BlackJAX"), ("plain JAX",)),
    "torch": (("plain PyTorch",), ("Pyro",)),
    "torch-compile": (("plain PyTorch",),),
}


def peer_findings(table: pd.DataFrame) -> Iterator[Statement]:
    rows = table[(table.outcome == "ok") & table.task.isin(["peers-profile", "peers-gradient"])]
    for _, own in rows.groupby("sweep", sort=False):
        yield from _profiling(own[own.metric == "draw_seconds"], own[own.metric == "product_share"])
    yield from _own_models(rows[rows.metric == "draw_seconds"])
    for metric, words in (("gradient_seconds", "A single call"), ("step_seconds", "A step inside a loop")):
        times, details = rows[rows.metric == metric], []
        for ours, groups in RIVALS.items():
            for rivals in groups:
                each = [
                    f"{ratio.value:.2f} ± {ratio.se:.2f} on {_problem(part.iloc[0])}"
                    for _, part in times.groupby("cell", sort=False)
                    if (ratio := _ratio(part, [ours], rivals))
                ]
                against = f"the faster of {listed([*rivals])}" if len(rivals) > 1 else rivals[0]
                if each:
                    details.append(f"{ours} ÷ {against}: {listed(each)}.")
        for _, part in times[times.cell.isin(times.cell[times.name == FLOOR])].groupby("cell", sort=False):
            each = [
                f"{ours} {ratio.value:.2f} ± {ratio.se:.2f}"
                for ours in ("numpy", *RIVALS)
                if (ratio := _ratio(part, [ours], [FLOOR]))
            ]
            floor = f"the floor of its products and its output, in {int(part.d.iloc[0]):,} dimensions"
            details.append(f"Each ÷ {floor}: {listed(each)}.")
        if details:
            yield Statement(
                f"{words}, against the peers.", "Our time ÷ theirs; below 1, we are faster.", details
            )


def _problem(row: pd.Series) -> str:
    """Generated data come in several sizes."""
    size = f" ({int(row.n):,} × {int(row.d):,})" if row.data in GENERATED else ""
    return short("data", row.data) + size


def _fastest(rows: pd.DataFrame, names: Sequence[str]) -> pd.Series | None:
    rows = rows[rows.name.isin(names)]
    return rows.sort_values("value").iloc[0] if len(rows) else None


def _ratio(rows: pd.DataFrame, above: Sequence[str], below: Sequence[str]) -> Estimate | None:
    """The least time among the names `above` ÷ the least among those `below`."""
    top, bottom = _fastest(rows, above), _fastest(rows, below)
    if top is None or bottom is None:
        return None
    ratio = top.value / bottom.value
    return Estimate(ratio, ratio * math.hypot(top.se / top.value, bottom.se / bottom.value))


def _mean_ratio(cells: list[pd.DataFrame], rivals: Sequence[str]) -> str:
    ratios, errors = np.array([_ratio(rows, rivals, [OURS]) for rows in cells]).T
    mean = float(np.exp(np.log(ratios).mean()))
    error = mean * float(np.linalg.norm(errors / ratios)) / len(ratios)
    return f"{number(mean)} ± {number(error, 2)}"


def _own_models(times: pd.DataFrame) -> Iterator[Statement]:
    details = [
        f"{short('data', rows.data.iloc[0])}, {rows.family.iloc[0]} family: "
        f"{number(ratio.value)} ± {number(ratio.se, 2)}."
        for _, rows in times.groupby("cell", sort=False)
        if {*rows.name} == {OURS, "NumPyro"} and (ratio := _ratio(rows, ["NumPyro"], [OURS]))
    ]
    if details:
        text = "The time of jit(vmap(grad)) on the same model ÷ ours; above 1, we are faster."
        yield Statement("Profiling a user's NumPyro model, against the peers.", text, details)


def _profiling(times: pd.DataFrame, shares: pd.DataFrame) -> Iterator[Statement]:
    cells, details = [], []
    for cell, rows in times.groupby("cell", sort=False):
        us, best, ratio = (
            _fastest(rows, [OURS]),
            _fastest(rows, PEER_LIBRARIES),
            _ratio(rows, PEER_LIBRARIES, [OURS]),
        )
        if us is not None and best is not None and ratio and {"NumPyro", *BASELINES} <= set(rows.name):
            cells.append(rows)
            share = "".join(
                f", at {x:.0%} of the matrix-product rate" for x in shares.value[shares.cell == cell]
            )
            batch = "full batch" if us.sampling == "full" else f"batches of {us.batch_size}"
            speed = f"{number(ratio.value)} ± {number(ratio.se, 2)} times {best['name']}"
            # asv keeps no record of which backend `auto` chose.
            how = (
                ""
                if us.backend == "auto"
                else f" ({FUSED if us.note == FUSED else f'on {us.backend}'}{share})"
            )
            details.append(f"{_problem(us)}, {batch}: {speed}{how}.")
    if cells:
        text = ("As a geometric mean, " if len(cells) > 1 else "") + (
            f"gradnoise draws {_mean_ratio(cells, ['NumPyro'])} times as fast as "
            f"NumPyro, {_mean_ratio(cells, PEER_LIBRARIES)} times the fastest library, and "
            f"{_mean_ratio(cells, BASELINES)} times the faster of plain JAX and plain PyTorch."
        )
        if (shares.value > 1).any():
            text += " A rate counts a dense product's operations, so it can pass 100% on categorical data."
        yield Statement(
            f"{times.sweep.iloc[0].removesuffix(' beside the peers')}, against the peers.", text, details
        )
