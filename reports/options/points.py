"""The option `at` names the point (m, C) at which a gradient is measured. This module finds that point."""

import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning, option, unknown_name
from gradnoise.estimators.fitting.adam_run import AdamRun
from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.fitting.proximal import Trajectory
from gradnoise.estimators.fitting.solution import Solution
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.refusals import non_finite_refusal, refuse
from gradnoise.estimators.variational.bases import Base
from gradnoise.estimators.variational.families import Family
from gradnoise.estimators.variational.point import Point

from ..progress import progress
from .limits import check_limit
from .problems import Problem

POINTS = ("start", "midway", "fit")
ARRAYS = ("m", "C", "s", "F")  # all that a point is saved as, in any family


class FoundPoint(NamedTuple):
    """This is the point that `at` names."""

    point: Point
    fit: Solution | None = None  # how it was found, if it is the optimum


def check_point_name(at: Any) -> None:
    if not isinstance(at, str):
        return
    if (step := step_number(at)) is not None:
        check_limit(f"{at.partition(':')[0]}:N", step)
    elif at not in POINTS and not Path(at).is_file():
        if at.lower().endswith(".npz"):
            raise InputError(
                f"There is no file {at}. {option('at')} takes an .npz file with the arrays m and C."
            )
        raise unknown_name("point", at, (*POINTS, "adam:N", "step:N", "FILE.npz"))


def find_point(at: Any, problem: Problem, base: Base, family: Family) -> FoundPoint:
    def kept(make: Callable[[Model, Base, Family], Any]) -> Any:
        if (make, base, family) not in problem.fits:
            problem.fits[make, base, family] = make(problem.model, base, family)
        return problem.fits[make, base, family]

    d = problem.model.d
    if at_name(at) == "start":
        return FoundPoint(Point.start(family, d))
    if at_name(at) in ("midway", "fit"):
        with progress("Finding the optimum", 1):
            fit = kept(optimum)
        if not fit.converged:
            message = (
                f"The fit has not converged ({fit.method}). The results are for the point where it stopped."
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        midway = Point(family, fit.m / 2, (Point.start(family, d).packed + fit.point.packed) / 2)
        return FoundPoint(fit.point, fit) if at == "fit" else FoundPoint(midway)
    if (step := step_number(at_name(at))) is not None and at.startswith("adam"):
        with progress("Steps of Adam", step) as update:
            return FoundPoint(kept(AdamRun).at(step, update))
    if step is not None:
        with progress("Steps of proximal SGD", step) as update:
            return FoundPoint(kept(Trajectory).at(step, update))
    arrays = given_arrays(at)
    refuse(non_finite_refusal(arrays))
    return FoundPoint(Point(family, arrays["m"], family.from_arrays(d, arrays)))


def is_on_a_fit(at: Any) -> bool:
    """Say whether the point is the optimum, or on the way to it."""
    return at_name(at) in ("midway", "fit") or (
        at_name(at).startswith("adam") and step_number(at) is not None
    )


def at_name(at: Any) -> str:
    return at if isinstance(at, str) else ""


def given_arrays(at: Any) -> dict[str, np.ndarray]:
    """Return the arrays of a point that is given as a file, a dictionary or the pair (m, C)."""
    if not isinstance(at, str):
        return _real_arrays(at)
    try:
        with np.load(at, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in stored.files if name in ARRAYS}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{at} is not an .npz file of numbers. Save it with numpy.savez(file, m=m, C=C)."
        ) from None
    return _real_arrays(arrays)


def step_number(at: str) -> int | None:
    """Return N if `at` is `step:N` or `adam:N`, and otherwise None."""
    kind, _, number = at.partition(":")
    return int(number) if kind in ("step", "adam") and number.isdecimal() else None


def _real_arrays(at: Any) -> dict[str, np.ndarray]:
    try:
        named = at if isinstance(at, dict) else dict(zip(("m", "C"), at, strict=True))
        arrays = {name: named[name] for name in ARRAYS if name in named}
        if "m" in arrays and not any(map(np.iscomplexobj, arrays.values())):
            return {name: np.array(array, dtype=float) for name, array in arrays.items()}
    except (TypeError, ValueError):
        pass
    raise InputError("A point needs two arrays of real numbers, named m and C.")
