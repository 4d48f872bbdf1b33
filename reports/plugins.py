"""Users' own models and estimators, as objects or as `file.py:name`."""

import hashlib
import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.estimators import Estimator, Model, from_numpyro, from_pyro
from gradnoise.estimators.models.adapters.density import Density, name_of
from gradnoise.estimators.models.adapters.faults import explain, guarded
from gradnoise.estimators.models.adapters.programs import NoLatentSites
from gradnoise.estimators.rules import ESTIMATORS

from .config import split_reference

EXTRAS = {"jax": "jax", "torch": "torch", "numpyro": "peers", "pyro": "peers", "blackjax": "peers"}
PROGRAMS = {"numpyro": from_numpyro, "pyro": from_pyro}
Stamp = tuple[int, int] | None


def find_model(source: Any) -> Model | None:
    """The model that `source` is or names. None if it is data."""
    if _is_reference(source):
        return _from_file(source, "model", Model, _as_model)
    if isinstance(source, Model):
        return source
    return _as_model(source, name_of(source)) if callable(source) else None


def find_estimator(source: Any) -> Estimator:
    if isinstance(source, Estimator):
        return source
    if _is_reference(source):
        return _from_file(source, "estimator", Estimator, _as_estimator)
    if callable(source):
        return _from_function(source)
    if not isinstance(source, str) or source not in ESTIMATORS:
        raise unknown_name("estimator", source, ESTIMATORS)
    return ESTIMATORS[source]


def _is_reference(source: Any) -> bool:
    return isinstance(source, str) and split_reference(source)[0].endswith(".py")


def _as_estimator(found: Any, name: str) -> Estimator:
    estimator = found if isinstance(found, Estimator) else Estimator(name, found)
    try:
        inspect.signature(estimator.terms).bind(None)
    except (TypeError, ValueError):
        raise InputError(
            f"{name} is not an estimator. It must be a function from Draws to Terms, "
            'or Estimator("name", terms, needs) with such a function as terms.'
        ) from None
    if any(estimator is built_in for built_in in ESTIMATORS.values()):
        return estimator
    return replace(estimator, terms=partial(guarded, f"The estimator {estimator.name}", estimator.terms))


@lru_cache(maxsize=64)
def _from_function(terms: Callable[..., Any]) -> Estimator:
    return _as_estimator(terms, name_of(terms))


def _as_model(found: Any, name: str) -> Model:
    if isinstance(found, Model):
        if isinstance(found, Density) and not found.named:
            found.name, found.named = name, True
        return found
    if not callable(found) or inspect.isclass(found):
        raise InputError(
            f"{name} is not a model but a {type(found).__name__}. Make one with from_jax, from_torch, "
            "from_numpy, from_numpyro or from_pyro, all in gradnoise.estimators."
        )
    libraries, parameters = _libraries(found), _parameters(found)
    programs = [library for library in PROGRAMS if library in libraries]
    # `y=None` is how a model is told to simulate its data, and run so it would have no observations.
    if not any(p.default is None or p.default is p.empty for p in parameters):
        for library in programs:
            try:
                return PROGRAMS[library](found, name=name)
            except NoLatentSites:
                continue
    if programs and parameters:
        line = f"from_{programs[0]}({name}, args=({', '.join(p.name for p in parameters)},))"
    elif framework := next((library for library in ("jax", "torch") if library in libraries), None):
        line = f"from_{framework}({name}, d=LENGTH_OF_Z)"
    else:
        line = f"from_numpy({name}, gradient, d=LENGTH_OF_Z)"
    raise InputError(
        f"{name} is a function, not yet a model. Add this line, and use `target` in place of {name}:\n"
        f"    from gradnoise.estimators import {line.partition('(')[0]}; target = {line}"
    )


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _libraries(function: Any) -> set[str]:
    """The frameworks that a function names or, failing that, that its module imports."""
    inner = inspect.unwrap(function)
    inner = inspect.unwrap(getattr(inner, "func", None) or getattr(inner, "forward", inner))
    namespace, names = (
        getattr(inner, "__globals__", {}),
        getattr(getattr(inner, "__code__", 0), "co_names", ()),
    )

    def homes(values: Any) -> set[str]:
        paths = [x.__name__ if inspect.ismodule(x) else getattr(x, "__module__", None) for x in values]
        return {path.partition(".")[0] for path in paths if isinstance(path, str)} & EXTRAS.keys()

    named = homes([function, *map(namespace.get, names)]) | (EXTRAS.keys() & names)
    if named & PROGRAMS.keys() or (named and _parameters(function)):
        return named
    return homes(list(namespace.values()))


@dataclass
class _Loaded:
    module: ModuleType
    stamps: dict[Path, Stamp]  # of the file, and of the modules imported from beside it
    found: dict[tuple[str, str], Any] = field(default_factory=dict)


_files: dict[Path, _Loaded] = {}
_siblings: dict[str, tuple[Path, Path, Stamp]] = {}  # by module name: its search folder, file and stamp


def _from_file(reference: str, what: str, kind: type, convert: Callable[[Any, str], Any]) -> Any:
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
        choices = [k for k, x in namespace.items() if isinstance(x, kind)] + own
        if not choices:
            raise InputError(f"{file} defines no {what} at its top level.")
        if not name:
            raise InputError(f"Name the {what} in {file}, as in {file}:{choices[0]}.")
        raise InputError(f"{file}: {unknown_name(what, name, choices)}")
    if (what, name) not in loaded.found:
        with _importing_from(path.parent):
            loaded.found[what, name] = convert(namespace[name], name)
    return loaded.found[what, name]


def _stamp(path: Path) -> Stamp:
    return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None


def _load(path: Path) -> _Loaded:
    """Run a file as a module of its own. It is compiled from its source, so no stale bytecode is read."""
    stamps, folder = {path: _stamp(path)}, path.parent
    module = ModuleType(f"gradnoise_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}")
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
        extra = EXTRAS.get((error.name or "").partition(".")[0])
        remedy = f"Install the extra gradnoise[{extra}]." if extra else "Install it beside gradnoise."
        raise explain(f"Loading {path.name}", error, remedy) from error
    except SystemExit as error:
        remedy = 'Put what runs as a script under `if __name__ == "__main__":`.'
        raise explain(f"Loading {path.name}", error, remedy) from error
    except Exception as error:
        raise explain(f"Loading {path.name}", error) from error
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
