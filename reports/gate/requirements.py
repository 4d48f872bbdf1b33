"""The installed libraries are compared with other versions of them, which go in a temporary environment."""

import json
import os
import re
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from gradnoise.datasets.errors import InputError, option

from ..progress import note, progress
from ..running.jobs import Job
from ..running.libraries import modules_of
from ..running.process import CellProcess
from ..studies.reading import read_study
from ..studies.study import Study, Sweep
from ..wording import listed
from .measuring import compare_sides, entrant
from .sides import Side
from .verdict import CONTROL, Comparison

IN_EVERY_BACKEND = {"array-api-compat", "gradnoise", "numpy", "scipy"}
FRAMEWORKS = {"jax": "jax", "jaxlib": "jax", "torch": "torch"}  # the backend that each library serves
CONTROL_SWEEP = Sweep("Control", ("time",), {"data": ["synthetic"], "backend": [CONTROL]})


class Installation(NamedTuple):
    """pip put these `versions` in the `folder`. Some were `requested`, and the others came with them."""

    folder: Path
    versions: dict[str, str]
    requested: list[str]
    conflicts: list[str]


def install(requirements: Sequence[str], home: Path) -> Installation:
    """Install what the requirements change, and nothing else.

    pip sees the installed libraries through PYTHONPATH. It runs in a virtual environment of its own, and
    so removes none of them.
    """
    venv.create(home, symlinks=os.name != "nt", with_pip=find_spec("pip") is None)
    paths, report = sysconfig.get_paths("venv", {"base": home, "platbase": home}), home / "report.json"
    python = f"{paths['scripts']}/python"  # It is named twice, since pip's settings may name another.
    command = [python, "-P", "-m", "pip", "--python", python, "install", "--upgrade", "--no-user"]
    command += ["--prefix", str(home), "--report", str(report), "--disable-pip-version-check", "--no-input"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with progress(f"Installing {listed([*requirements])} in a temporary environment", 1):
        done = subprocess.run(
            [*command, "--", *requirements], capture_output=True, text=True, errors="replace", env=environment
        )
    said = [line for line in done.stderr.splitlines() if line.strip() and not line.startswith("WARNING")]
    if done.returncode:
        said = [re.sub(r"(?<=^.{120}).{40,}(?=.{120}$)", " … ", line) for line in said]  # lists of versions
        said += done.stdout.partition("The conflict is caused by:")[2].partition("To fix")[0].splitlines()
        raise InputError(
            "\n".join([f"pip cannot install {listed([*requirements])}. It says:", *said]).strip()
        )
    found = {
        each["metadata"]["name"].lower().replace("_", "-"): each
        for each in json.loads(report.read_bytes())["install"]
    }
    if not found:
        raise InputError(
            f"Nothing newer is needed or available for {listed([*requirements])}, so there is nothing to "
            "compare. Name a version other than the installed one."
        )
    if not any(metadata.distributions(path=[paths["platlib"]])):
        raise InputError("pip put nothing in the temporary environment. Check its settings root and dry-run.")
    return Installation(
        Path(paths["platlib"]),
        {name: each["metadata"]["version"] for name, each in found.items()},
        [name for name, each in found.items() if each["requested"]] or [*found],
        [line for line in said if line.endswith("which is incompatible.")],
    )


def _installed(name: str) -> str | None:
    return next((each.version for each in metadata.distributions(name=name)), None)


class ChangedSide(Side):
    """This side finds the other versions before the installed ones."""

    def __init__(self, label: str, installation: Installation) -> None:
        super().__init__(label, CellProcess(paths=[installation.folder]))
        self.folder, self.used = installation.folder, set[str]()
        self.libraries = {
            module: name
            for name in installation.requested
            for each in metadata.distributions(name=name, path=[str(self.folder)])
            for module in modules_of(each)
        }

    def check_imports(self, job: Job, time_limit: float) -> None:
        loaded = self.process.ask(job.request() | {"task": "imports", "names": []}, time_limit).get(
            "modules", {}
        )
        for module in sorted(loaded.keys() & self.libraries.keys()):
            if not Path(loaded[module]).is_relative_to(self.folder):
                raise InputError(
                    f"Python imported {module} from {loaded[module]}, and not from {self.label}. Check that "
                    "none of the study's files puts that copy on sys.path."
                )
            self.used.add(self.libraries[module])


def _default_study(changed: Collection[str], quick: bool) -> Study:
    """Leave out the backends that the change cannot reach, except the control."""
    study = read_study("default", quick).without("torch-compile")
    if IN_EVERY_BACKEND.intersection(changed):
        return study
    if not (backends := {FRAMEWORKS[name] for name in changed if name in FRAMEWORKS}):
        raise InputError(
            f"The default study does not time {listed([*changed])}. Add {option('study', 'FILE')}, with a "
            "model or an estimator that uses it."
        )
    sweeps = study.without(*{*FRAMEWORKS.values()} - backends).sweeps
    return replace(study, sweeps=tuple(each for each in sweeps if each.axes["backend"] != [CONTROL]))


def compare_requirements(
    requirements: Sequence[str], study: Study | None, quick: bool, time_limit: float, scratch: Path
) -> Comparison:
    """Both sides run the working tree's code, with the same Python."""
    installation = install(requirements, scratch / "environment")
    names, before = installation.requested, {name: _installed(name) for name in installation.versions}
    if not any(map(before.get, names)):
        raise InputError(
            f"No version of {listed(names)} is installed here, so there is none to compare with."
        )
    old, new = (
        listed([f"{name} {side[name]}" if side[name] else f"no {name}" for name in names])
        for side in (before, installation.versions)
    )
    new += " as given" * (new == old)  # A build from source may keep its version.
    others = [
        f"{name} {before[name] or 'none'} → {x}"
        for name, x in installation.versions.items()
        if name not in names
    ]
    notes = [f"pip also changed {listed(others)}."] * bool(others)
    notes += [f"pip warns that {line}" for line in installation.conflicts]
    note(f"Comparing {old} with {new}.")

    study = study or _default_study(installation.versions, quick)
    if shared := sorted(IN_EVERY_BACKEND & {*before}):
        notes.append(f"There is no control, since every backend uses {listed(shared)}.")
    elif CONTROL not in map(entrant, study.cells()):
        study = replace(study, sweeps=(*study.sweeps, CONTROL_SWEEP))
    sides = Side(old, CellProcess()), ChangedSide(new, installation)
    result = compare_sides(lambda _: sides, study, time_limit, scratch, speeds=True, control=not shared)
    if result.passed and not sides[1].used:
        raise InputError(
            f"The study never imported {listed(names)}, so there is nothing to judge. Name a model, an "
            "estimator or a backend that uses it."
        )
    notes += [f"The study never imported {name}." for name in names if name not in sides[1].used]
    return replace(result, notes=(*notes, *result.notes))
