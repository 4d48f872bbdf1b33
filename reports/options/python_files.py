"""Running the Python file that `file.py:name` names, once, and again when it or its neighbours change."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.estimators.models.user_errors import describe_failure

from .config import split_reference

EXTRAS = {"jax": "jax", "torch": "torch", "numpyro": "peers", "pyro": "peers", "blackjax": "peers"}
OTHER_EXTRAS = {"bridgestan": "stan", "pymc": "pymc", "pytensor": "pymc"}  # These are not our frameworks.
Stamp = tuple[int, int] | None


@dataclass
class _Loaded:
    module: ModuleType
    stamps: dict[Path, Stamp]  # of the file, and of the modules imported from beside it
    found: dict[tuple[str, str], Any] = field(default_factory=dict)


_files: dict[Path, _Loaded] = {}
_siblings: dict[str, tuple[Path, Path, Stamp]] = {}  # by module name: its search folder, file and stamp


def find_in_file(reference: str, what: str, kind: type, convert: Callable[[Any, str], Any]) -> Any:
    file, name = split_reference(reference)
    path = Path(file).resolve()
    if not path.is_file():
        raise InputError(f"There is no file {file}.")
    loaded = _files.get(path)
    if loaded is None or any(_stamp(known) != stamp for known, stamp in loaded.stamps.items()):
        loaded = _files[path] = _load(path)
    namespace = vars(loaded.module)
    if not name or name not in namespace:
        own = [k for k, x in namespace.items() if inspect.isfunction(x) and x.__globals__ is namespace]
        choices = [
            k for k, x in namespace.items() if isinstance(x, kind) or (what == "model" and is_pymc(x))
        ] + own
        if not choices:
            raise InputError(f"{file} defines no {what} at its top level.")
        if not name:
            raise InputError(f"Name the {what} in {file}, as in {file}:{choices[0]}.")
        raise InputError(f"{file}: {unknown_name(what, name, choices)}")
    if (what, name) not in loaded.found:
        with _importing_from(path.parent):
            loaded.found[what, name] = convert(namespace[name], name)
    return loaded.found[what, name]


def is_wrapped(reference: str) -> bool:
    """Whether a name that has been found is an object, and not the bare function of a model."""
    file, name = split_reference(reference)
    return not callable(vars(_files[Path(file).resolve()].module)[str(name)])


def _stamp(path: Path) -> Stamp:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def _load(path: Path) -> _Loaded:
    """Run a file as a module of its own. It is compiled from its source, so no stale bytecode is read."""
    stamps, folder = {path: _stamp(path)}, path.parent
    name = f"gradnoise_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _forget_siblings(folder)
    try:
        with _importing_from(folder):
            exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except SyntaxError as error:
        where = Path(error.filename or path).name + (f", line {error.lineno}" if error.lineno else "")
        raise InputError(f"{where} is not valid Python: {error.msg}.") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    except ModuleNotFoundError as error:
        extra = (EXTRAS | OTHER_EXTRAS).get((error.name or "").partition(".")[0])
        remedy = f"Install the extra gradnoise[{extra}]." if extra else "Install it beside gradnoise."
        raise describe_failure(f"Loading {path.name}", error, remedy) from error
    except SystemExit as error:
        remedy = 'Put what runs as a script under `if __name__ == "__main__":`.'
        raise describe_failure(f"Loading {path.name}", error, remedy) from error
    except Exception as error:
        raise describe_failure(f"Loading {path.name}", error) from error
    stamps |= {file: stamp for home, file, stamp in _siblings.values() if home == folder}
    return _Loaded(module, stamps)


@contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """Let a file import the modules beside it, as a script can, and note which it did."""
    before = set(sys.modules)
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        for name in set(sys.modules) - before:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__dict__", {}).get("__file__") or "")
            if file == top.with_suffix(".py") or file.is_relative_to(top):
                _siblings[name] = folder, file, _stamp(file)


def _forget_siblings(folder: Path) -> None:
    """Have this folder's modules read again if one has changed, and another's not stand in for them."""
    changed = any(home == folder and _stamp(file) != stamp for home, file, stamp in _siblings.values())
    for name, (home, _, _) in list(_siblings.items()):
        top = folder / name.partition(".")[0]
        if changed if home == folder else top.with_suffix(".py").is_file() or top.is_dir():
            sys.modules.pop(name, None)
            del _siblings[name]


def is_pymc(found: Any) -> bool:
    return isinstance(found, getattr(sys.modules.get("pymc"), "Model", ()))
