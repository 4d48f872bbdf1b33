"""Is the target of a wrapped NumPyro or Pyro model the one that its own library would fit?"""

import warnings
from contextlib import suppress

import numpy as np

from gradnoise.datasets.errors import InputError, InputWarning

from ...arrays import Array, Ops
from ...variational.bases import GAUSSIAN
from ...variational.families import DIAGONAL
from ...variational.point import Point
from ..survey import Survey
from ..user_errors import UserCodeFailed
from .probing import probe_points
from .programs import Program
from .records import Constants

TRIAL_DRAWS = 64
TOLERANCE = 1e-6  # relative; a model may do some of its work in float32


def checked_program(program: Program, plate: str | None, constants: Constants | None) -> Program:
    """`plate` is the one that the user named, if any."""
    if program.structure.fails_at_zero or program.structure.invalid:
        _check_it_can_work(program)
    if program.least_batch < program.n:
        _check_rows(program, plate)
    program.check_is_deterministic()
    program.checked(constants)
    _check_against_library(program)
    for remark in program.remarks:
        _warn(f"In {program.name}, {remark[0].lower()}{remark[1:]}.")
    return program


def _warn(message: str) -> None:
    warnings.warn(message, InputWarning, stacklevel=4)


def _close(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=TOLERANCE, atol=TOLERANCE, equal_nan=True)


def _check_it_can_work(program: Program) -> None:
    """A model that fails at z = 0 is kept if it works elsewhere, and if its failures show as NaN.

    It is then for a measurement to say how often it fails under q.
    """
    structure, trial = program.structure, Point.start(DIAGONAL, program.d, 1.0)
    z = trial.sample(np.random.default_rng(0).normal(size=program.d))
    with suppress(UserCodeFailed):  # NumPyro's checks of the data raise at every point
        survey = Survey(program, GAUSSIAN, trial, TRIAL_DRAWS)
        if structure.fails_at_zero and not survey.failed.all():
            return
        if message := survey.explain(whose="a standard normal q"):
            raise InputError(message)
    if (fault := program.fault_at(z)).cause or structure.invalid is None:
        raise InputError(fault.message(program.name, "", ""))
    raise structure.invalid


def _check_rows(program: Program, plate: str | None) -> None:
    """A row's term must follow the plate's index, and not its place in the batch."""
    cycle, order = np.random.default_rng(0).permutation(program.n), np.empty(program.n, int)
    order[cycle] = np.roll(cycle, 1)  # no row keeps its place

    def in_two_orders(xp: Ops, z: Array) -> tuple[Array, ...]:
        return *program.parts(xp, {}, z, None), *program.parts(xp, {}, z, xp.constant(order))

    prior, rows, other_prior, shuffled = program.at_each(in_two_orders, probe_points(program.d)[0][:1])
    where = f"the plate {program.plate!r} of {program.name}"
    remedy = "To subsample, pass all the data and index it: `with plate(...) as rows:`, then `y[rows]`."
    follows, ignores = _close(shuffled, rows[:, order]), _close(shuffled, rows)
    if not _close(prior, other_prior) or not (follows or (ignores and plate is None)):
        raise InputError(f"The observations in {where} do not all follow the plate's indices. {remedy}")
    if not follows:
        _warn(
            f"The observations in {where} ignore the plate's indices. As in {program.library}, they are "
            f"weighted to stand for all {program.n:,} rows, and there are no rows to subsample. {remedy}"
        )
        program.forget_rows()
    elif ignores:
        _warn(f"Every row of {where} has the same density, so subsampling adds no noise. {remedy}")


def _check_against_library(program: Program) -> None:
    """At the trial points, and on one batch if the model subsamples."""

    def both(xp: Ops, z: Array) -> tuple[Array, Array]:
        rows = program.first_rows(xp.constant)
        run = program.log_joint(program.unpack(xp, z), rows, None)
        theirs = program.library_log_density(run.constrained, rows) + run.log_jacobian
        return program.batch_log_density(xp, z), theirs

    ours, theirs = program.at_each(both, probe_points(program.d)[0])
    finite = np.isfinite(ours + theirs)
    difference, size = (ours - theirs)[finite], np.abs(theirs[finite])
    if finite.any() and np.ptp(difference) > TOLERANCE * (1 + size.max()):
        raise InputError(
            f"gradnoise cannot reproduce {program.library}'s own objective for {program.name}: the two "
            f"differ by up to {np.ptp(difference):.3g} nats between trial points. Write its log density as "
            f"a function of one vector, and wrap that with from_{program.backends[0]}."
        )
