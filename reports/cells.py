"""A cell is one task on one configuration: the unit that is run, stored and compared."""

import math
import warnings
from dataclasses import dataclass

from gradnoise.datasets.errors import InputError, InputWarning

from .config import Config
from .table import Row, provenance

TIMED_TASKS = ("time", "loop", "first-gradient", "throughput", "peers-profile", "peers-gradient")
TASKS = ("variance", "elbo", "memory", *TIMED_TASKS)
EFFORT = ("seed", "draws", "precision")  # these change an estimate's error, not what it estimates


@dataclass(frozen=True, eq=False)
class Cell:
    task: str
    config: Config
    sweep: str = ""  # the name of the group of cells that share a figure
    axis: str = ""  # the option along that figure's x axis
    swept: tuple[str, ...] = ()  # the options that vary within the sweep

    @property
    def timed(self) -> bool:
        """Whether it must have its cores to itself."""
        return self.task in TIMED_TASKS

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
        return [
            identity | self.config.labels() | provenance() | {"outcome": outcome} | row for row in results
        ]

    def skipped(self, reason: str) -> list[Row]:
        """The cell is impossible, or needs something that is not here."""
        return self.rows([{"note": reason}], "skipped")

    def failed(self, reason: str) -> list[Row]:
        """The cell crashed, ran out of time or gave a value that is not finite."""
        return self.rows([{"note": reason}], "failed")


def execute(cell: Cell) -> list[Row]:
    """Run a cell in this process. It returns a reason in place of raising, and warnings as rows."""
    from gradnoise.estimators.profiling import NonFiniteGradient

    from .tasks import perform

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        try:
            results = perform(cell.task, cell.config)
        except NonFiniteGradient as error:
            return cell.failed(str(error))
        except InputError as error:
            return cell.skipped(str(error))
        except Exception as error:
            return cell.failed(f"{type(error).__name__}: {error}")
    for row in results:
        if not all(math.isfinite(row.get(column) or 0) for column in ("value", "se")):
            return cell.failed(f"{row['metric']} is not finite: {row['value']} ± {row.get('se')}.")
    notes = dict.fromkeys(str(w.message) for w in caught if issubclass(w.category, InputWarning))
    shared = {name: results[0][name] for name in ("n", "d", "model", "backend")}
    return cell.rows(results + [shared | {"metric": "warning", "note": note} for note in notes])
