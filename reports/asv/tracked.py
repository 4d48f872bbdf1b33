"""These are the numbers that asv tracks for each task. They are the ones that a person would watch.

asv starts a process for each number of each cell, so every entry makes `asv run` slower. The errors, bounds
and checks that the report and the gate need are in the table that `results/asv_tables.py` stores.
"""

from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError
from gradnoise.estimators.backends import BACKENDS
from gradnoise.estimators.sources.peers import peer_titles

from ..results.schema import FLOOR, OURS, Row

PEERS = tuple(peer_titles().values())


class Tracked(NamedTuple):
    """A tracked number is one metric of a cell's rows.

    Attributes:
        unit: asv's site writes this on the y axis.
        names: The number is tracked once for each of these, such as each peer, as a further parameter.
    """

    metric: str
    unit: str = "seconds"
    names: tuple[str, ...] = ()

    def read(self, rows: list[Row], name: str | None) -> Any:
        """Return the number, or None. A time is given as its samples, from which asv makes its statistics."""
        for row in rows:
            if row.get("metric") == self.metric and name in (None, row.get("name")):
                return {"samples": row["samples"], "number": 1} if row.get("samples") else row["value"]
        return None


TRACKED = {
    "variance": [Tracked("variance", "variance")],
    "time": [Tracked("step_seconds")],
    "loop": [Tracked("step_seconds")],
    "first-gradient": [Tracked("import_seconds"), Tracked("compile_seconds")],
    "throughput": [Tracked("draw_seconds")],
    "memory": [Tracked("memory_bytes", "bytes")],
    "elbo": [Tracked("elbo", "nats")],
    "training": [Tracked("training_gap", "nats")],
    "peers-profile": [Tracked("draw_seconds", names=(OURS, *PEERS))],
    "peers-gradient": [
        Tracked(metric, names=(*BACKENDS, *PEERS, FLOOR)) for metric in ("gradient_seconds", "step_seconds")
    ],
}


def tracked_numbers(task: str) -> list[Tracked]:
    if task not in TRACKED:
        raise InputError(f"asv cannot track “{task}”. It tracks {', '.join(TRACKED)}.")
    return TRACKED[task]
