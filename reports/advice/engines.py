"""An engine is one way to train a model: a backend, a mode of PyTensor, Stan, or a library's own SVI."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError, option, unknown_name
from gradnoise.estimators.backends import BACKENDS, missing
from gradnoise.estimators.models.adapters.pointwise import Pointwise
from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.models.adapters.usual_svi import usual_svi
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.refusals import backend_refusal, refuse
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.backend_choice import usable_backends

from ..html.backend_wording import backend_title
from ..options.config import Config
from ..options.preparing import OF_OUR_Q

OURS = (*BACKENDS, "torch-compile")
OPTIONAL = ("torch-compile", "pyro-jit")  # Unless it was asked for, one of these that fails is left out.
IN_A_LIBRARY = ("family", "particles", "dtype")  # the options that NumPyro's and Pyro's own SVI can follow


class Statement(NamedTuple):
    """This is one of the models that the user gave, under the `label` by which they gave it."""

    label: str
    config: Config
    setup: Setup


class Engine(NamedTuple):
    kind: str
    label: str  # its statement's
    options: dict[str, Any]  # those with which a worker runs it


@dataclass
class Field:
    """These engines are to be timed, each under its own name. The others are `left_out`, with reasons."""

    engines: dict[str, Engine] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


def find_engines(statements: list[Statement], chosen: str) -> Field:
    """A `chosen` engine is timed beside each model's first, but torch-compile joins all the others."""
    found: list[tuple[Engine, str]] = []  # with the reason why it cannot run, if there is one
    for statement in statements:
        own = _engines_of(statement, in_its_library=len(statements) > 1)
        first = next((engine for engine, reason in own if not reason), None)
        if first is None:
            raise InputError(f"{statement.label} cannot be timed. {own[0][1]}")
        if chosen not in ("auto", "torch-compile"):
            own = [pair for pair in own if pair[0] is first or pair[0].kind == chosen]
        found += own
    kinds = Counter(engine.kind for engine, _ in found)
    if chosen != "auto":
        _check_choice(chosen, found, statements)
    result = Field()
    for engine, reason in found:
        name = engine.kind if kinds[engine.kind] == 1 else f"{engine.kind} ({engine.label})"
        if reason:
            result.left_out[name] = reason
            continue
        result.engines[name], asked = engine, statements[0].config.dtype
        if (dtype := getattr(engine.options["data"], "dtype", asked)) != asked:
            result.remarks.append(f"{backend_title(name)} could run this model only in {dtype}.")
        if isinstance(model := engine.options["data"], Pointwise) and model.handicap:
            result.remarks.append(model.handicap)
    return result


def _check_choice(chosen: str, found: list[tuple[Engine, str]], statements: list[Statement]) -> None:
    if reasons := [reason for engine, reason in found if engine.kind == chosen]:
        refuse(reasons[0] if all(reasons) else None)
    elif chosen in OURS and len(statements) == 1 and not isinstance(statements[0].setup.model, Pointwise):
        refuse(backend_refusal(statements[0].setup.model, chosen))
    else:
        kinds = [kind for each in statements for kind in _kinds(each.setup.model, len(statements) > 1)]
        raise unknown_name("backend", chosen, [*dict.fromkeys(kinds)])


def _kinds(model: Model, in_its_library: bool) -> list[str]:
    if isinstance(model, Program) and in_its_library:
        return ["numpyro"] if model.library == "NumPyro" else ["pyro", "pyro-jit"]
    if isinstance(model, Pointwise):
        return model.engines
    return [*model.backends, *["torch-compile"] * ("torch" in model.backends)]


def _engines_of(statement: Statement, in_its_library: bool) -> list[tuple[Engine, str]]:
    (label, config, setup), found = statement, []
    for kind in _kinds(setup.model, in_its_library):
        try:
            found.append((Engine(kind, label, _options(kind, config, setup)), ""))
        except InputError as reason:
            found.append((Engine(kind, label, {}), str(reason)))
    return found


def _options(kind: str, config: Config, setup: Setup) -> dict[str, Any]:
    """The model and the point are sent ready, so that no worker reads the data or fits again."""
    model = setup.model
    if kind in ("numpyro", "pyro", "pyro-jit"):
        assert isinstance(model, Program)
        refuse(model.svi_refusal())
        return {"data": usual_svi(model, setup.family, config.particles, config.dtype, kind == "pyro-jit")}
    options = {name: getattr(config, name) for name in (*OF_OUR_Q, "dtype")} | {"at": setup.point.arrays}
    if isinstance(model, Pointwise):
        return options | {"data": model.on_engine(kind), "backend": "numpy"}
    refuse(backend_refusal(model, kind) or missing(kind))
    if kind != "torch-compile" and kind not in usable_backends(model, config.device):
        raise InputError(f"{backend_title(kind)} cannot use the device {config.device}.")
    return options | {"data": model, "backend": kind}


def as_twins(config: Config, models: dict[str, Model]) -> dict[str, Any]:
    """Return the options under which all these models take the same step, or say why there are none."""
    changes = config.changes()
    if idle := sorted({"at", "rescale"} & {*changes}):
        raise InputError(f"Each model has its own coordinates, so {option(idle[0])} does not apply to twins.")
    programs = {label: model for label, model in models.items() if isinstance(model, Program)}
    if not programs:
        return {}
    label, program = next(iter(programs.items()))
    if unusable := [name for name in OF_OUR_Q if name in changes and name not in IN_A_LIBRARY]:
        raise InputError(
            f"{label} is timed in {program.library}'s own SVI, with its usual guide and loss, so "
            f"{option(unusable[0])} does not apply."
        )
    batches = {label: own_batch(model) for label, model in models.items()}
    if len({*batches.values()}) > 1:
        said = "; ".join(f"{label}: {batch}" for label, batch in batches.items())
        raise InputError(
            f"Their steps would not do the same work ({said}). Give all the same subsample_size, or none."
        )
    return {"family": "triangular" if config.family == "dense" else config.family, "coordinates": "softplus"}


def own_batch(model: Model) -> str:
    return (
        f"batches of {model.least_batch:,}"
        if isinstance(model, Program) and model.least_batch < model.n
        else "full batch"
    )
