"""Reading the user's inputs before any cell runs, so that a broken file is one error."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from gradnoise.datasets.errors import InputError

from ..options.config import MODEL_OPTIONS, split_reference
from . import TIME_LIMIT
from .inputs import Input
from .jobs import Job
from .process import CellProcess, Message


def try_estimator(process: CellProcess, time_limit: float, reference: str) -> None:
    """Load a user's estimator in another process, where a file that hangs or crashes can be ended."""
    request = {"task": "inspect", "options": {"data": "quadratic", "estimator": reference}, "objects": {}}
    reply = process.ask(request, time_limit)
    if "failed" in reply:
        raise InputError(f"Cannot load {reference}. {reply['failed']}")
    if "skipped" in reply:
        raise InputError(reply["skipped"])


def imported_code(jobs: list[Job], process: CellProcess, time_limit: float) -> dict[Job, list[Input]]:
    """For each job, the libraries and further files that its inputs read, and its model's energies."""
    known: dict[Path, Input] = {}
    probes: dict[str, Input] = {}
    found = {}
    for job in jobs:
        for source in job.inputs.values():
            if source.imports and source.path not in known:
                reply = process.ask(job.request() | {"task": "imports", "names": source.imports}, time_limit)
                files = reply.get("sources", {})
                counted = {str(Path(file).resolve()) for file in (*files.values(), *source.files.values())}
                read = set(reply.get("read", {}).get(str(source.path.resolve()), ())) - counted
                files |= {os.path.relpath(file, source.path.parent): file for file in sorted(read)}
                known[source.path] = Input.of_library(files, reply.get("installed", []))
        found[job] = [known[x.path] for x in job.inputs.values() if x.imports]
        if isinstance(model := job.cell.config.data, str) and split_reference(model)[1]:
            if model not in probes:
                reply = process.ask(job.request() | {"task": "probe"}, time_limit)
                probes[model] = Input({}, str(reply.get("energies")), ())
            found[job].append(probes[model])
    return found


def inspect_inputs(
    jobs: list[Job], process: CellProcess, time_limit: float, say: Callable[[str], None]
) -> dict[Job, list[str]]:
    """The warnings about each job's data.

    An input is broken if no cell can read it. One that only some of the swept options suit costs those cells.
    """
    replies: dict[str, Message] = {}
    by_input: dict[str, list[Message]] = defaultdict(list)
    notes: dict[str, list[str]] = defaultdict(list)
    problems = {}
    for job in jobs:
        digests = {name: job.inputs[name].digest for name in ("data", "at") if name in job.inputs}
        if not digests:
            continue
        labels = job.cell.config.labels()
        problem = problems[job] = repr([digests.get("data"), *(labels[name] for name in MODEL_OPTIONS)])
        if (key := f"{problem} {digests.get('at')}") in replies:
            continue
        # Code may hang. Reading a large data file ends, and is not a cell's work.
        seconds = time_limit if split_reference(labels["data"])[1] else max(time_limit, TIME_LIMIT)
        reply = replies[key] = process.ask(job.request() | {"task": "inspect"}, seconds)
        notes[problem] += reply.get("warnings", [])
        if "failed" in reply:
            reply["skipped"] = f"Cannot load {labels['data']}. {reply['failed']}"
        if not reply.get("unavailable"):
            for digest in digests.values():
                by_input[digest].append(reply)
    for answers in by_input.values():
        if all("skipped" in reply for reply in answers):
            raise InputError(answers[0]["skipped"])
    for description in dict.fromkeys(reply.get("description") for reply in replies.values()):
        if description:
            say(description)
    return {job: notes[problem] for job, problem in problems.items()}
