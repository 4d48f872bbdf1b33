"""A user's data, models and points as files, to be fingerprinted and to be copied to workers."""

import ast
import dis
import hashlib
import io
import os
import re
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from gradnoise.datasets.errors import InputError

from .libraries import imported_names, is_installed


@dataclass(frozen=True)
class Input:
    files: dict[str, Path]  # by their names relative to the first, which is the one that the option names
    digest: str
    stamps: tuple[object, ...]
    imports: tuple[str, ...] = ()  # the top-level modules that its code imports

    @classmethod
    def of(cls, path: Path, imports: Iterable[str] = ()) -> "Input":
        files = {path.name: path}
        if path.suffix == ".py":
            _add_companions(path, path.parent, files)
        stamps = tuple(map(_stamp, files.values()))
        names = {*imports}.union(*(imported_names(file) for file in files.values() if file.suffix == ".py"))
        return cls(files, digest_files(files) + _digest_variables(files), stamps, tuple(sorted(names)))

    @classmethod
    def of_library(cls, sources: dict[str, str], installed: list[str]) -> "Input":
        """What `libraries.find_libraries` found. An installed package is known by when it was installed."""
        files = {name: Path(file) for name, file in sources.items()}
        stamps, times = tuple(map(_stamp, files.values())), [_stamp(Path(file)) for file in installed]
        return cls(files, f"{digest_files(files)}{_digest_variables(files)} {times}", stamps)

    @property
    def name(self) -> str:
        return next(iter(self.files))

    @property
    def path(self) -> Path:
        return self.files[self.name]

    def check_unchanged(self) -> None:
        """Only the input and its modules are checked. Another file that a model names may be its own log."""
        for path, stamp in zip(self.files.values(), self.stamps, strict=True):
            if (path == self.path or path.suffix == ".py") and _stamp(path) != stamp:
                raise InputError(f"{path} changed during the run. Run the same command again.")


def digest_files(files: dict[str, Path]) -> str:
    total = hashlib.sha256()
    for name, path in files.items():
        try:
            with path.open("rb") as file:
                total.update(os.fsencode(name) + hashlib.file_digest(file, "sha256").digest())
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return total.hexdigest()[:32]


def _digest_variables(files: dict[str, Path]) -> str:
    """The digest of the environment variables that Python files name in a string. Empty if none is set."""
    sources = b"".join(path.read_bytes() for path in files.values() if path.suffix == ".py")
    names = {name.decode() for name in re.findall(rb"[\"'](\w+)[\"']", sources)}
    values = sorted((name, value) for name, value in os.environ.items() if name in names)
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16] if values else ""


def _stamp(path: Path) -> object:
    """None for a file that is gone."""
    with suppress(OSError):
        status = path.stat()
        return status.st_mtime_ns, status.st_size
    return None


def _add_companions(source: Path, folder: Path, files: dict[str, Path]) -> None:
    """The modules in `folder` that a Python file imports, and the files that it names in a string."""
    try:
        tree = ast.parse(source.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return  # loading it will say what is wrong
    for node in ast.walk(tree):
        found: dict[str, Path] = {}
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module or ""]
            for top in filter(None, (module.partition(".")[0] for module in modules)):
                for path in [folder / f"{top}.py", *sorted((folder / top).rglob("*.py"))]:
                    found[path.relative_to(folder).as_posix()] = path
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            beside = folder / node.value
            found[node.value] = beside if os.path.isfile(beside) else Path(node.value)  # noqa: PTH113
        for name, path in found.items():
            # Unlike Path's, this test accepts any text, however long.
            if name not in files and os.path.isfile(path):  # noqa: PTH113
                files[name] = path
                if path.suffix == ".py":
                    _add_companions(path, folder, files)


def pickled_input(value: Any, label: str, folder: Path) -> Input:
    """An object as a file in `folder`. The user's own functions and classes go in it by value."""
    by_value: set[ModuleType] = set()
    with ExitStack() as stack:
        while True:
            pickler = _Pickler(content := io.BytesIO())
            try:
                pickler.dump(value)
            except Exception as error:
                raise InputError(
                    f"{label} cannot be sent to the process that runs the cells: {error}. "
                    "Put it in a file, and name it as file.py:name."
                ) from None
            if not (more := set(filter(_is_users, pickler.modules)) - by_value):
                break
            for module in more:
                if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                    cloudpickle.register_pickle_by_value(module)
                    stack.callback(cloudpickle.unregister_pickle_by_value, module)
            by_value |= more
    path = folder / f"{hashlib.sha256(content.getbuffer()).hexdigest()[:32]}.pickle"
    if not path.exists():
        path.write_bytes(content.getbuffer())
    return Input.of(path, pickler.imports | {x.__name__.partition(".")[0] for x in pickler.modules})


class _Pickler(cloudpickle.Pickler):
    """It notes the modules of the code that it meets."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[ModuleType] = set()
        self.imports: set[str] = set()  # what the functions import when they run

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            found = (step.argval for step in dis.get_instructions(value) if step.opname == "IMPORT_NAME")
            self.imports |= {name.partition(".")[0] for name in found if name}
        if isinstance(value, ModuleType | FunctionType | type):
            name = value.__name__ if isinstance(value, ModuleType) else value.__module__
            if name in sys.modules:
                self.modules.add(sys.modules[name])
        return super().reducer_override(value)


def _is_users(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or module.__name__.partition(".")[0] in ("gradnoise", "__main__"):
        return False
    return not is_installed(Path(file))
