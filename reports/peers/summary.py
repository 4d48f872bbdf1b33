"""Findings from the comparison with other libraries."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..pages import Finding
from ..views import short
from ..wording import listed, number

OURS = "gradnoise"
# For each of our backends, the rivals whose fastest it is set against.
RIVALS = {
    "jax": (("NumPyro", "BlackJAX"), ("plain JAX",)),
    "torch": (("plain PyTorch",), ("Pyro",)),
}


def peer_findings(table: pd.DataFrame) -> Iterator[Finding]:
    rows = table[(table.outcome == "ok") & table.task.isin(["peers-profile", "peers-gradient"])]
    yield from _profiling(rows[rows.metric == "draw_seconds"], rows[rows.metric == "product_share"])
    for metric, words in (("gradient_seconds", "A single call"), ("step_seconds", "A step inside a loop")):
        times = rows[rows.metric == metric].pivot_table("value", "data", "name", sort=False)
        details = []
        for ours, groups in RIVALS.items():
            for group in groups:
                if ours in times and (rivals := [name for name in group if name in times]):
                    ratios = (times[ours] / times[rivals].min(axis=1)).dropna()
                    each = listed([f"{ratio:.2f} on {short('data', data)}" for data, ratio in ratios.items()])
                    details.append(
                        f"{ours} ÷ {'the faster of ' * (len(rivals) > 1)}{listed(rivals)}: {each}."
                    )
        if details:
            yield Finding(
                f"{words}, against the peers.", "Our time ÷ theirs; below 1, we are faster.", details
            )


def _profiling(times: pd.DataFrame, shares: pd.DataFrame) -> Iterator[Finding]:
    ratios, details = [], []
    for cell, rows in times.groupby("cell", sort=False):
        ours, peers = rows[rows.name == OURS], rows[rows.name.isin(["NumPyro", "BlackJAX", "Pyro"])]
        if len(ours) and len(peers):
            us, best = ours.iloc[0], peers.sort_values("value").iloc[0]
            ratios.append(best.value / us.value)
            error = ratios[-1] * np.hypot(best.se / best.value, us.se / us.value)
            share = "".join(
                f", at {x:.0%} of the matrix-product rate" for x in shares.value[shares.cell == cell]
            )
            batch = "full batch" if us.sampling == "full" else f"batches of {us.batch_size}"
            speed = f"{number(ratios[-1])} ± {number(error, 2)} times {best['name']}"
            details.append(f"{short('data', us.data)}, {batch}: {speed} (on {us.backend}{share}).")
    if ratios:
        mean, least = number(float(np.exp(np.mean(np.log(ratios))))), number(min(ratios))
        text = f"As a geometric mean, gradnoise draws {mean} times as fast as the fastest peer."
        text += f" The least ratio is {least}."
        if (shares.value > 1).any():
            text += " A rate counts a dense product's operations, so it can pass 100% on categorical data."
        yield Finding("Profiling, against the peers.", text, details)
