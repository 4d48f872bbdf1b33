"""The advice is also written as a whole script for NumPyro's or Pyro's own SVI."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from gradnoise.estimators.fitting.adam import AVERAGING, BETA1, BETA2, DECAY
from gradnoise.estimators.models.adapters.programs import Program
from gradnoise.estimators.variational.families import DIAGONAL

from ..options.config import split_reference
from ..options.python_files import is_wrapped
from .counterpart import Counterpart
from .race import Entry
from .snippet import enough_steps
from .snippet_check import snippet_fault

MARGIN = 2.0  # on the slowest fit's steps: the library has its own draws, and perhaps its own precision
FEWEST_STEPS = 200  # a shorter fit may have arrived by passing through the target
DRAWS = 1000
MOST_WRITTEN_OUT = 1000  # numbers in the model's `param` sites


class LibraryAdvice(NamedTuple):
    """This is the advice for NumPyro's or Pyro's own SVI. If there is none, the `note` says why."""

    name: str
    entry: Entry | None = None
    steps: int | None = None
    snippet: str | None = None
    note: str = ""


def library_advice(counterpart: Counterpart, data: Any, dtype: str) -> LibraryAdvice:
    """Return the snippet if a short run of it fits the right problem, and otherwise the reason."""
    program, in_memory = counterpart.program, None if isinstance(data, str | PathLike) else data
    params = program.params
    if program.param_sites.in_a_network or sum(value.size for value in params.values()) > MOST_WRITTEN_OUT:
        note = (
            "It would have to spell out the values of the param sites, and they are a network, or too many."
        )
        return LibraryAdvice(program.library, note=note)
    faults = []
    for precision in program.precisions_to_try(dtype):
        float64 = precision == "float64"
        trial = _render(counterpart, data, float64, steps=2, draws=2)
        if (fault := snippet_fault(program, trial, in_memory, counterpart.points)) is None:
            steps = max(enough_steps(counterpart.entry, MARGIN), FEWEST_STEPS)
            code = _render(counterpart, data, float64, steps, DRAWS)
            notes = {
                program.why_particles_are_in_turn: counterpart.in_turn,
                "It holds the param sites at the values that they had in the race.": params,
            }
            note = " ".join(text for text in notes if notes[text])
            return LibraryAdvice(program.library, counterpart.entry, steps, code, note)
        faults.append(fault)
    return LibraryAdvice(program.library, note=faults[0])


def _render(counterpart: Counterpart, data: Any, float64: bool, steps: int, draws: int) -> str:
    program, entry = counterpart.program, counterpart.entry
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return templates.get_template(f"{program.library.lower()}.py.jinja").render(
        source=_source(data),
        guide=counterpart.family.guide,
        guide_options="".join(f", {name}={x}" for name, x in counterpart.family.guide_options.items()),
        diagonal=counterpart.family is DIAGONAL,
        rescaling=counterpart.rescaled and _rescaling(counterpart),
        float64=float64,
        params=_params(program),
        particles=entry.candidate.particles,
        together=not counterpart.in_turn,
        step_size=entry.step_size,
        steps=steps,
        draws=draws,
        beta1=BETA1,
        beta2=BETA2,
        decay=DECAY,
        averaging=AVERAGING,
    )


def _source(data: Any) -> dict[str, Any]:
    """Say where the script gets the model. An object in memory is the variable `data`."""
    if not isinstance(data, str | PathLike):
        return {"file": None, "wrapped": not callable(data)}
    file, name = split_reference(str(data))
    place = {"folder": repr(str(Path(file).parent)), "file": repr(file), "name": repr(name)}
    return place | {"wrapped": is_wrapped(str(data))}


def _params(program: Program) -> dict[str, str]:
    """Return each `param` site's name and value as source code."""
    return {repr(name): _numbers(value, 10) for name, value in program.params.items()}


def _rescaling(counterpart: Counterpart) -> dict[str, Any]:
    """Write the rescaling in the guide's coordinates. They are ours, in order, and any unused ones."""
    rescaled = counterpart.rescaled
    assert rescaled is not None
    used = np.concatenate([*counterpart.program.used.values()], axis=None)
    center, full = np.zeros(len(used)), np.eye(len(used))
    center[used], full[np.ix_(used, used)] = rescaled.center, rescaled.inverse_root
    return {"center": _numbers(center, 10), "root": [_numbers(row, 6) for row in full]}


def _numbers(values: np.ndarray, digits: int) -> str:
    rounded = [float(f"{value + 0.0:.{digits}g}") for value in values.ravel()]
    return repr(np.reshape(rounded, values.shape).tolist())
