"""A model's `param` sites are learned first, so that a fit has the target that the user's own SVI has."""

import math
from dataclasses import replace

from gradnoise.estimators.fitting.optimum import optimum
from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.variational.bases import Base
from gradnoise.estimators.variational.families import Family

from ..progress import progress
from .problems import Problem

SLACK = 1e-3  # nats: the search also ends once the ELBO has stopped rising by this much


def with_learned_params(problem: Problem, base: Base, family: Family, deadline: float = math.inf) -> Problem:
    """Return the problem with its free `param` sites at the values that maximise the ELBO together with q.

    The search ends by the `deadline`, on `time.perf_counter`'s clock.
    """
    if problem.model.free_parameters is None:
        return problem
    known = problem.fits.get((with_learned_params, base, family))
    if known and known.learning.status is not Status.OUT_OF_TIME:
        return known
    with progress("Learning the param sites", 1):
        fit = optimum(problem.model, base, family, slack=SLACK, deadline=deadline, learn=True)
    values = fit.point.parameters
    assert values is not None
    fit = replace(fit, point=replace(fit.point, parameters=None))
    learned = problem.fits[with_learned_params, base, family] = replace(
        problem,
        model=problem.model.with_parameters(values),
        rescaled=problem.rescaled and problem.rescaled.with_parameters(values),
        learning=fit,
        fits={(optimum, base, family): fit},
    )
    return learned
