"""One commit, ready to run cells: gradnoise's own, or that of any project whose code a study imports."""

import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from gradnoise.datasets.errors import InputError
from gradnoise.estimators import Estimator, Model

from ..measurement.turn import Turn
from ..options.config import OBJECT_FIELDS, split_reference
from ..running.contest import ask_rivals
from ..running.inputs import Input
from ..running.jobs import PACKAGES, Job
from ..running.libraries import installed_from, is_installed
from ..running.process import PROGRAM, CellProcess, Message
from ..wording import listed
from .commits import checkout, commit_label, export, ignored_files

DEEPEST_PACKAGE = 4  # folders below the top of a repository


def in_gradnoise() -> bool:
    """Say whether the working directory is in a checkout of gradnoise itself."""
    with suppress(InputError):
        return (checkout() / Path(PROGRAM).relative_to("gradnoise")).is_file()
    return False


class Side:
    """A side runs cells in its own process. Its `notes` are caveats for the verdict."""

    def __init__(self, label: str, process: CellProcess) -> None:
        self.label, self.process, self.notes = label, process, list[str]()

    def _request(self, job: Job) -> Message:
        return job.request()

    def ask(self, jobs: Sequence[Job], time_limit: float, turn: Turn) -> list[Message]:
        """Return a reply for each of these jobs, which differ only in their backend."""
        backends = [job.cell.config.backend for job in jobs]
        return ask_rivals(self.process, self._request(jobs[0]), backends, turn, time_limit)

    def check_imports(self, job: Job, time_limit: float) -> None:
        """Refuse a side that has run other code than its own. gradnoise's program checks this itself."""


class GradnoiseSide(Side):
    """This side is a commit of gradnoise, which runs the cells by its own program."""

    def __init__(self, name: str, folder: Path, jobs: list[Job]) -> None:
        super().__init__(commit_label(name, export(name, folder / "all")), CellProcess(folder))
        if not all((folder / "all" / package).is_dir() for package in PACKAGES):
            raise InputError(f"{name} does not hold gradnoise's {', '.join(PACKAGES)} folders.")
        (folder / "gradnoise").mkdir()
        for package in PACKAGES:
            (folder / "all" / package).rename(folder / "gradnoise" / package)
        if not (folder / PROGRAM).with_name("contest.py").is_file():
            raise InputError(
                f"{self.label} is too old to be measured: it is from before gradnoise timed everything in "
                "contests. Results that were stored at that commit can still be compared."
            )


class ProjectSide(Side):
    """This side is a commit of another project. The installed gradnoise runs that commit's Python files.

    Data files and points are the working tree's, so that both sides have the same problem.
    """

    def __init__(self, name: str, folder: Path, jobs: list[Job]) -> None:
        super().__init__(commit_label(name, export(name, folder)), CellProcess())
        self.root, self.folder = checkout(), folder
        if any(_is_code_object(job, option) for job in jobs for option in ("data", "estimator")):
            raise InputError(
                "A model or an estimator that is given as an object is the same for both commits. Put it in "
                "a file, and name it as file.py:name."
            )
        sources = {x.path: x for job in jobs for x in job.inputs.values() if x.path.suffix == ".py"}.values()
        imports = {name for source in sources for name in source.imports}
        # A wheel that is committed is another library. Anything else is a copy of the working tree.
        self.copied = {
            name
            for name, source in installed_from(self.root).items()
            if not (folder / source.relative_to(self.root)).is_file() and not name.startswith("__editable__")
        }
        paths = self._search_paths(imports | {name.partition(".")[0] for name in self.copied})
        own = [
            place
            for path in paths
            for name in imports
            for place in (path / name, path / f"{name}.py")
            if place.is_file() or any(place.rglob("*.py"))
        ]
        if not own and not any((twin := self._twin(x.path)) and twin.is_file() for x in sources):
            raise InputError(
                f"The study uses no code that {self.label} holds, so there is nothing of it to measure. "
                "Name an estimator or a model as file.py:name, in a file that is committed or that imports "
                "the project."
            )
        self._borrow([*sources], [place for place in own if place.is_dir()])
        self.process.paths = paths

    def _twin(self, path: Path) -> Path | None:
        """Return the commit's copy of a path in the working tree, or None if it is not the project's."""
        path = path.resolve()
        inside = path.is_relative_to(self.root) and not is_installed(path)
        return self.folder / path.relative_to(self.root) if inside else None

    def _search_paths(self, imports: set[str]) -> list[Path]:
        """Return the commit's top and src/, this environment's paths in it, and these packages' homes."""
        known = [twin for entry in sys.path if entry and (twin := self._twin(Path(entry)))]
        homes = [
            marker.parents[1]
            for depth in range(DEEPEST_PACKAGE)
            for name in sorted(imports - sys.stdlib_module_names)
            for marker in sorted(self.folder.glob("*/" * depth + f"{name}/__init__.py"))
            if not (marker.parents[1] / "__init__.py").exists()
        ]
        return [
            path
            for path in dict.fromkeys([*known, self.folder / "src", self.folder, *homes])
            if path.is_dir()
        ]

    def _borrow(self, sources: list[Input], packages: list[Path]) -> None:
        """Copy what the commit lacks: the study's own files, and what a build writes, such as _version.py.

        No other module of a package is copied, since the commit would then be measured on newer code.
        """
        wanted = [
            file
            for source in sources
            for file in source.files.values()
            if file.suffix != ".py" or file.parent == source.path.parent
        ]
        for package in packages:
            if (working := self.root / package.relative_to(self.folder)).is_dir():
                wanted += [file for file in ignored_files(working) if file.suffix == ".py"]
        borrowed = []
        for file in wanted:
            if (twin := self._twin(file)) and not twin.exists():
                twin.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, twin)
                borrowed.append(twin.relative_to(self.folder).as_posix())
        if borrowed:
            self.notes.append(f"{self.label} lacks {listed(borrowed)}, so the working tree's copy was used.")

    def _request(self, job: Job) -> Message:
        request, here = job.request(), self._twin(Path.cwd()) or self.folder
        for option in OBJECT_FIELDS:
            if option in job.inputs and option not in request["objects"]:
                path, name = job.inputs[option].path.resolve(), split_reference(request["options"][option])[1]
                request["options"][option] = f"{self._twin(path) or path}:{name}" if name else str(path)
        here.mkdir(parents=True, exist_ok=True)
        return request | {"folder": str(here)}

    def check_imports(self, job: Job, time_limit: float) -> None:
        reply = self.process.ask(self._request(job) | {"task": "imports", "names": []}, time_limit)
        for name, path in reply.get("modules", {}).items():
            if name in self.copied and not Path(path).resolve().is_relative_to(self.folder):
                raise InputError(
                    f"To measure {self.label}, Python imported {name} from the copy of the project that pip "
                    "installed, which is the same for both commits. The commit must have it as a package of "
                    "that name. For a project that has to be built, use asv."
                )
        for file in map(Path, reply.get("loaded", ())):
            if file.is_absolute() and not file.resolve().is_relative_to(self.folder) and self._twin(file):
                raise InputError(
                    f"To measure {self.label}, Python imported {file} from the working tree. Check that the "
                    "commit has that module, and that no file adds the checkout to sys.path by its full name."
                )


def _is_code_object(job: Job, option: str) -> bool:
    value = getattr(job.cell.config, option)
    return callable(value) or isinstance(value, Model | Estimator)
