"""The libraries that a user's code imports: which they are, and where their source is."""

import ast
import json
import sys
import sysconfig
from collections.abc import Iterable
from importlib import metadata
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from ..results.provenance import LIBRARIES


def imported_names(file: Path) -> set[str]:
    """The top-level modules that a Python file imports anywhere, by a statement or by a literal name."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        return set()  # loading it will say what is wrong
    names = []
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                names += [alias.name for alias in node.names]
            case ast.ImportFrom(module=str(name), level=0):
                names.append(name)
            case ast.Call(args=[ast.Constant(value=str(name)), *_]):
                names += [name] if ast.unparse(node.func).endswith(("import_module", "__import__")) else []
    return {top for name in names if (top := name.partition(".")[0])}


def is_installed(file: Path) -> bool:
    """Whether it is a copy that pip, Python or PyTensor keeps, and not a checkout or an editable install."""
    in_site = {"site-packages", "dist-packages"} & set(file.parts)
    if in_site or file.is_relative_to(sysconfig.get_path("stdlib")):
        return True
    settings = getattr(sys.modules.get("pytensor"), "config", None)  # It rewrites the modules it compiled.
    return settings is not None and file.is_relative_to(Path(settings.compiledir).resolve())


def _places(name: str) -> list[Path]:
    """A package's folders, or a module's file. It is not imported."""
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    return [*map(Path, spec.submodule_search_locations or ([str(spec.origin)] if spec.has_location else []))]


def find_libraries(names: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """The source files of those that are not installed and of all that they import, and a file of each other.

    gradnoise is left out, and so is an installed library whose version every result records.
    """
    sources, installed, waiting = {}, [], {*names}
    seen = {"gradnoise", *sys.stdlib_module_names}
    while waiting := waiting - seen:
        seen.add(name := waiting.pop())
        for place in _places(name):
            if is_installed(place):
                installed += (
                    [] if name in LIBRARIES else [str(place / "__init__.py" if place.is_dir() else place)]
                )
                continue
            for file in place.rglob("*") if place.is_dir() else [place]:
                if file.name.endswith(tuple(all_suffixes())) and file.suffix != ".pyc" and file.is_file():
                    sources[file.relative_to(place.parent).as_posix()] = str(file)
                    waiting |= imported_names(file) if file.suffix == ".py" else set()
    return dict(sorted(sources.items())), sorted(installed)


def loaded_modules() -> dict[str, str]:
    """Return the file of every module that this process has loaded."""
    files = {name: getattr(x, "__dict__", {}).get("__file__") for name, x in list(sys.modules.items())}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def modules_of(distribution: metadata.Distribution) -> set[str]:
    """Return the names of the modules that pip installed for it."""
    files = (file for file in distribution.files or () if file.name.endswith(tuple(all_suffixes())))
    paths = ([*file.parts[:-1], file.name.partition(".")[0]] for file in files if file.suffix != ".pyc")
    return {".".join(parts).removesuffix(".__init__") for parts in paths if ".." not in parts}


def installed_from(folder: Path) -> dict[str, Path]:
    """Return each module that pip copied from a project or a wheel in this folder, with that source."""
    found: dict[str, Path] = {}
    for each in metadata.distributions():
        address = urlsplit(json.loads(each.read_text("direct_url.json") or "{}").get("url", ""))
        source = Path(url2pathname(address.path)).resolve()
        if address.scheme == "file" and source.is_relative_to(folder) and each.name != "gradnoise":
            found |= dict.fromkeys(modules_of(each), source)
    return found


def loaded_files() -> list[str]:
    """Those of every module that this process has loaded and that is neither installed nor gradnoise."""
    ours = "gradnoise", "__main__", "__mp_main__"
    files = (file for name, file in loaded_modules().items() if name.partition(".")[0] not in ours)
    return sorted({file for file in files if not is_installed(Path(file))})
