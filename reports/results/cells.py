"""A cell is one task on one configuration: the unit that is run, stored and compared."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..options.config import Config
from .provenance import provenance
from .schema import SETTINGS, Row

EFFORT = ("seed", "draws", "precision")  # these change an estimate's error, not what it estimates


@dataclass(frozen=True, eq=False)
class Cell:
    task: str
    config: Config
    sweep: str = ""  # the name of the group of cells that share a figure
    axis: str = ""  # the option along that figure's x axis
    swept: tuple[str, ...] = ()  # the options that vary within the sweep

    @property
    def key(self) -> str:
        """What is measured, in words. Runs are compared by it, so it leaves out the seed and effort."""
        changes = {
            name: x for name, x in self.config.changes().items() if name not in EFFORT or name in self.swept
        }
        return f"{self.sweep}: {self.task} " + " ".join(f"{name}={x}" for name, x in changes.items())

    def rows(self, results: list[Row], outcome: str = "ok") -> list[Row]:
        """Whole rows of the table, from the columns that a task gives."""
        identity = {"cell": self.key, "sweep": self.sweep, "axis": self.axis, "task": self.task}
        identity["swept"] = ", ".join(self.swept)
        return [
            identity | self.config.labels() | provenance() | {"outcome": outcome} | row for row in results
        ]

    def skipped(self, reason: str) -> list[Row]:
        """The cell is impossible, or needs something that is not here."""
        return self.rows([{"note": reason}], "skipped")

    def failed(self, reason: str) -> list[Row]:
        """The cell crashed, ran out of time or gave a value that is not finite."""
        return self.rows([{"note": reason}], "failed")


def mark_swept(rows: Iterable[Row], asked: Iterable[Row]) -> list[Row]:
    """The rows, with the options that vary within their sweep in the column `swept`.

    `asked` has a row for each cell of the study, with its options as they were given. A measured row
    cannot say this itself: it has the model and backend that were really used, and it may have been
    stored by an earlier study with other sweeps.
    """
    values: dict[str, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
    for row in asked:
        for option in SETTINGS:
            values[row.get("sweep", "")][option].add(str(row.get(option)))
    swept = {
        sweep: ", ".join(option for option, seen in options.items() if len(seen) > 1)
        for sweep, options in values.items()
    }
    return [row | {"swept": swept.get(row.get("sweep", ""), "")} for row in rows]
