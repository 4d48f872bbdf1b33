"""What `--at` may name: the point (m, C) at which a gradient is measured."""

import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning, unknown_name
from gradnoise.estimators.fitting.adam_run import AdamRun
from gradnoise.estimators.fitting.optimum import Fit, optimum
from gradnoise.estimators.fitting.proximal import Trajectory
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.setup import start
from gradnoise.estimators.variational.bases import Base
from gradnoise.estimators.variational.families import Family

from ..progress import progress
from .limits import check_limit
from .problems import Problem

POINTS = ("start", "midway", "fit")


class Point(NamedTuple):
    m: np.ndarray
    C: np.ndarray
    fit: Fit | None = None  # how it was found, if it is the optimum


def check_point_name(at: Any) -> None:
    if not isinstance(at, str):
        return
    if (step := step_number(at)) is not None:
        check_limit(f"{at.partition(':')[0]}:N", step)
    elif at not in POINTS and not Path(at).is_file():
        if at.lower().endswith(".npz"):
            raise InputError(f"There is no file {at}. --at takes an .npz file with the arrays m and C.")
        raise unknown_name("point", at, (*POINTS, "adam:N", "step:N", "FILE.npz"))


def find_point(at: Any, problem: Problem, base: Base, family: Family) -> Point:
    def kept(make: Callable[[Model, Base, Family], Any]) -> Any:
        if (make, base, family) not in problem.fits:
            problem.fits[make, base, family] = make(problem.model, base, family)
        return problem.fits[make, base, family]

    if not isinstance(at, str):
        return _given_point(at)
    if at == "start":
        return Point(*start(problem.model.d))
    if at in ("midway", "fit"):
        with progress("Finding the optimum", 1):
            fit = kept(optimum)
        if not fit.converged:
            message = (
                f"The fit has not converged ({fit.method}). The results are for the point where it stopped."
            )
            warnings.warn(message, InputWarning, stacklevel=2)
        m, C = start(problem.model.d)
        return Point(fit.m, fit.C, fit) if at == "fit" else Point((m + fit.m) / 2, (C + fit.C) / 2)
    if (step := step_number(at)) is not None and at.startswith("adam"):
        with progress("Steps of Adam", step) as update:
            return Point(*kept(AdamRun).at(step, update))
    if step is not None:
        with progress("Steps of proximal SGD", step) as update:
            checkpoint = kept(Trajectory).at(step, update)
        return Point(checkpoint.m, checkpoint.C)
    try:
        with np.load(at, allow_pickle=False) as stored:
            arrays = {name: stored[name] for name in stored.files if name in ("m", "C")}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{at} is not an .npz file of numbers. Save it with numpy.savez(file, m=m, C=C)."
        ) from None
    return _given_point(arrays)


def step_number(at: str) -> int | None:
    """N, if `at` is `step:N` or `adam:N`."""
    kind, _, number = at.partition(":")
    return int(number) if kind in ("step", "adam") and number.isdecimal() else None


def _given_point(at: Any) -> Point:
    try:
        m, C = (at["m"], at["C"]) if isinstance(at, dict) else at
        if not np.iscomplexobj(m) and not np.iscomplexobj(C):
            return Point(np.array(m, dtype=float), np.array(C, dtype=float))
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError("A point needs two arrays of real numbers, named m and C.")
