"""Users' own models and estimators, as objects or as `file.py:name`."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from gradnoise.datasets.errors import InputError, unknown_name
from gradnoise.estimators import Estimator, Model, from_numpyro, from_pymc, from_pyro, from_stan
from gradnoise.estimators.models.adapters.density import Density, name_of
from gradnoise.estimators.models.adapters.programs import NoLatentSites
from gradnoise.estimators.models.user_errors import guarded
from gradnoise.estimators.rules import ESTIMATORS, is_built_in
from gradnoise.estimators.sources.finished import takes_a_point_and_seed
from gradnoise.estimators.sources.peers import PREFIX, find_peer

from .config import Config, split_reference
from .python_files import EXTRAS, find_in_file, is_pymc

PROGRAMS = {"numpyro": from_numpyro, "pyro": from_pyro}


def find_model(source: Any) -> Model | None:
    """The model that `source` is or names. None if it is data."""
    if _is_reference(source):
        return find_in_file(source, "model", Model, _as_model)
    if isinstance(source, Model):
        return source
    return _as_model(source, name_of(source)) if is_users_code(source) else None


def is_users_code(source: Any) -> bool:
    """Say whether an object is a model, wrapped or not, rather than data."""
    is_object = isinstance(source, Model) or is_bare_svi(source) or is_pymc(source) or _is_stan(source)
    return is_object or callable(source)


def has_users_model(config: Config) -> bool:
    """Say whether its data are a user's model, as an object or as file.py:name. Nothing is loaded."""
    return is_users_code(config.data) or bool(split_reference(config.labels()["data"])[1])


def _is_stan(found: Any) -> bool:
    return type(found).__name__ == "StanModel"


def find_estimator(source: Any) -> Estimator:
    if isinstance(source, Estimator):
        return source
    if _is_reference(source):
        return find_in_file(source, "estimator", Estimator, _as_estimator)
    if callable(source):
        return _from_function(source)
    if isinstance(source, str) and source.startswith(PREFIX):
        return find_peer(source)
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
        if takes_a_point_and_seed(found):
            raise InputError(
                f"{name} looks like a finished gradient of (m, C, seed). Add this line, and use `estimator` "
                "in its place:\n    from gradnoise.estimators import from_gradient; "
                f"estimator = from_gradient({name})"
            ) from None
        raise InputError(
            f"{name} is not an estimator. It must be a function from Draws to Terms, "
            'or Estimator("name", terms, needs) with such a function as terms.'
        ) from None
    if is_built_in(estimator) or estimator.framework:
        return estimator
    parts = {part: function for part in ("terms", "init", "update") if (function := getattr(estimator, part))}
    guards: dict[str, Any] = {
        part: partial(guarded, f"The estimator {estimator.name}", function)
        for part, function in parts.items()
    }
    return replace(estimator, **guards)


@lru_cache(maxsize=64)
def _from_function(terms: Callable[..., Any]) -> Estimator:
    return _as_estimator(terms, name_of(terms))


def _as_model(found: Any, name: str) -> Model:
    if isinstance(found, Model):
        if isinstance(found, Density) and not found.named:
            found.name, found.named = name, True
        return found
    if is_pymc(found):
        return from_pymc(found, name=name)
    if _is_stan(found):
        return from_stan(found, name=name)
    if is_bare_svi(found):
        raise InputError(
            "An SVI needs the arguments of its steps. Add this line, and use `target` in "
            "its place:\n"
            "    from gradnoise.estimators import from_svi; target = from_svi(svi, args, kwargs, params)"
        )
    if not callable(found) or inspect.isclass(found):
        raise InputError(
            f"{name} is not a model but a {type(found).__name__}. Make one with from_jax, from_torch, "
            "from_numpy, from_array_api, from_numpyro, from_pyro, from_pymc or from_stan, all in "
            "gradnoise.estimators."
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
    if "pymc" in libraries:
        line = f"from_pymc({name}({', '.join(p.name for p in parameters)}))"
    elif programs and parameters:
        line = f"from_{programs[0]}({name}, args=({', '.join(p.name for p in parameters)},))"
    elif framework := next((library for library in ("jax", "torch") if library in libraries), None):
        line = f"from_{framework}({name}, d=LENGTH_OF_Z)"
    else:
        line = f"from_numpy({name}, gradient, d=LENGTH_OF_Z)"
    raise InputError(
        f"{name} is a function, not yet a model. Add this line, and use `target` in place of {name}:\n"
        f"    from gradnoise.estimators import {line.partition('(')[0]}; target = {line}"
    )


def is_bare_svi(found: Any) -> bool:
    return type(found).__name__ == "SVI"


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
        return {path.partition(".")[0] for path in paths if isinstance(path, str)} & {*EXTRAS, "pymc"}

    named = homes([function, *map(namespace.get, names)]) | (EXTRAS.keys() & names)
    if named & {*PROGRAMS, "pymc"} or (named and _parameters(function)):
        return named
    return homes(list(namespace.values()))
