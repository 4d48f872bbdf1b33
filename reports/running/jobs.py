"""A cell made ready for another process, and the fingerprint under which its result is stored."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from gradnoise.datasets.errors import current_spelling

from ..measurement.tasks import TASKS, Task
from ..options.config import OBJECT_FIELDS, OPTIONS
from ..options.lineup import Lineup
from ..options.names import user_files
from ..results.cells import Cell
from ..results.provenance import provenance
from ..results.schema import Row
from .inputs import Input, digest_files, pickled_input
from .process import Message

PACKAGES = ("datasets", "estimators", "reports")
CONTESTS_AT_ONCE = 64  # more would share the cost of starting a process, and an interruption would lose more


@dataclass(frozen=True, eq=False)
class Job:
    cell: Cell
    inputs: dict[str, Input]  # by the option that names each
    rivals: tuple[str, ...] = ()  # the backends that take turns in its timing, its own included

    @property
    def contest(self) -> str:
        return _contest(self.cell)

    def request(self) -> Message:
        config, changed = self.cell.config, self.cell.config.changes()
        objects = {
            name: str(self.inputs[name].path)
            for name in OBJECT_FIELDS
            if not isinstance(getattr(config, name), str)
        }
        options = {name: getattr(config, name) for name in changed if name not in objects}
        return {
            "task": self.cell.task,
            "options": options,
            "objects": objects,
            "spelling": current_spelling(),
        } | ({"cold": True} if isinstance(config.data, Lineup) else {})

    def rows(self, reply: Message) -> list[Row]:
        """Return rows that name the cell and its files as the study does, wherever it ran."""
        if "rows" not in reply:
            skipped = "skipped" in reply
            rows = self.cell.skipped(reply["skipped"]) if skipped else self.cell.failed(reply["failed"])
            return [row | reply.get("provenance", {}) for row in rows]
        (own,) = self.cell.rows([{}])
        identity = {name: own[name] for name in ("cell", "sweep", "axis", "swept", *OBJECT_FIELDS)}
        return [row | identity for row in reply["rows"]]

    def fingerprint(self, environment: str, libraries: Iterable[Input] = ()) -> str:
        """It covers all that the result depends on: the options, the inputs' content and the software."""
        cell = self.cell
        digests = {name: source.digest for name, source in self.inputs.items()}
        software = [environment, *(library.digest for library in libraries)]
        options = [getattr(cell.config, name) for name in OPTIONS if name not in OBJECT_FIELDS]
        parts = [cell.key, cell.axis, cell.config.labels(), options, digests, self.rivals, software]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def make_jobs(cells: list[Cell], scratch: Path) -> list[Job]:
    """Each file is read once and each object pickled once, into `scratch`."""
    known: dict[Any, Input] = {}
    jobs, rivals = [], defaultdict(list)
    for cell in cells:
        if TASKS[cell.task].timed:
            rivals[_contest(cell)].append(cell.config.backend)
    for cell in cells:
        inputs, files = {}, user_files(cell.config)
        for name in OBJECT_FIELDS:
            value = getattr(cell.config, name)
            if name in files:
                if files[name] not in known:
                    known[files[name]] = Input.of(files[name])
                inputs[name] = known[files[name]]
            elif not isinstance(value, str):
                if id(value) not in known:
                    known[id(value)] = pickled_input(
                        value, f"The {name} “{cell.config.labels()[name]}”", scratch
                    )
                inputs[name] = known[id(value)]
        jobs.append(Job(cell, inputs, tuple(sorted(rivals[_contest(cell)]))))
    return jobs


def _contest(cell: Cell) -> str:
    """Return a key that is the same for cells that differ only in their backend."""
    return replace(cell, config=cell.config.but(backend="auto")).key


@dataclass(frozen=True, eq=False)
class Assignment:
    """An assignment is what one worker does in one go: a single job, or many whose backends take turns."""

    jobs: tuple[Job, ...]

    @property
    def task(self) -> Task:
        return TASKS[self.jobs[0].cell.task]

    @property
    def sweep(self) -> str:
        return self.jobs[0].cell.sweep


def assignments(jobs: list[Job], by_sweep: bool = False) -> list[Assignment]:
    """Return the single jobs, and then those that take turns. With `by_sweep`, none spans two sweeps."""
    contests = defaultdict(list)
    for job in jobs:
        if job.rivals:
            contests[job.contest].append(job)
    parts: dict[tuple[str, int], list[Job]] = defaultdict(list)
    for number, rivals in enumerate(contests.values()):
        parts[rivals[0].cell.sweep if by_sweep else "", number // CONTESTS_AT_ONCE] += rivals
    singles = [Assignment((job,)) for job in jobs if not job.rivals]
    return singles + [Assignment(tuple(part)) for part in parts.values()]


def code_digest() -> str:
    files: dict[str, Path] = {}
    for package in PACKAGES:
        root = Path(import_module(f"gradnoise.{package}").__path__[0])
        files |= {f"{package}/{path.relative_to(root).as_posix()}": path for path in root.rglob("*.py")}
    return digest_files(dict(sorted(files.items())))


def environment() -> str:
    return f"{provenance()['versions']}; code {code_digest()}"
