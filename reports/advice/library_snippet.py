"""The advice as a script for NumPyro's or Pyro's own SVI: guide, ELBO, optimiser, schedule and averaging."""

from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gradnoise.estimators.fitting.training import AVERAGING, BETA1, BETA2, DECAY
from gradnoise.estimators.variational.families import DIAGONAL

from ..options.config import split_reference
from ..options.python_files import is_wrapped
from .counterpart import Counterpart
from .snippet import enough_steps

MARGIN = 2.0  # on the slowest fit's steps: the library has its own draws, and perhaps its own precision
FEWEST_STEPS = 200  # a shorter fit may have arrived by passing through the target


def library_steps(counterpart: Counterpart) -> int:
    return max(enough_steps(counterpart.entry, MARGIN), FEWEST_STEPS)


def library_snippet(counterpart: Counterpart, data: Any, dtype: str) -> str:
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
        guide_options=counterpart.family.guide_options,
        diagonal=counterpart.family is DIAGONAL,
        rescaling=counterpart.rescaled and _rescaling(counterpart),
        float64=dtype == "float64",
        has_parameters=bool(program.frozen),
        particles=entry.candidate.particles,
        together=not counterpart.in_turn,
        step_size=entry.step_size,
        steps=library_steps(counterpart),
        beta1=BETA1,
        beta2=BETA2,
        decay=DECAY,
        averaging=AVERAGING,
    )


def _source(data: Any) -> dict[str, Any]:
    """Where the script gets the model. An object in memory is the variable `data`."""
    if not isinstance(data, str | PathLike):
        return {"file": None, "wrapped": not callable(data)}
    file, name = split_reference(str(data))
    place = {"folder": repr(str(Path(file).parent)), "file": repr(file), "name": repr(name)}
    return place | {"wrapped": is_wrapped(str(data))}


def _rescaling(counterpart: Counterpart) -> dict[str, Any]:
    """Over the guide's coordinates, which are in the same order as ours but include any that are unused."""
    rescaled = counterpart.rescaled
    assert rescaled is not None
    used = np.concatenate([*counterpart.program.used.values()], axis=None)
    center, full = np.zeros(len(used)), np.eye(len(used))
    center[used], full[np.ix_(used, used)] = rescaled.center, rescaled.inverse_root
    return {"center": _numbers(center, 10), "root": [_numbers(row, 6) for row in full]}


def _numbers(values: np.ndarray, digits: int) -> str:
    return repr([float(f"{value + 0.0:.{digits}g}") for value in values])
