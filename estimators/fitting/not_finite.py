"""A fit turns NaN if its steps are too large, or if the model is NaN somewhere. This finds such a region."""

import numpy as np

from ..backends.numpy import OPS, NumpyRandom
from ..models.evaluation import Evaluator
from ..models.model import Model
from ..models.survey import Survey
from ..profiling.profiler import NonFiniteGradient
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from ..variational.point import Point

WIDENINGS = (1.0, 1.5)  # of q: the second stands for the rare draws that a long fit makes
DENSITY_DRAWS = 1024
FAR_WIDENING = 3.0  # for a region that q itself hardly reaches, but the iterates of a fit may


def check_finite_around(model: Model, point: Point, fit_failed: bool = False) -> None:
    """Raise `NonFiniteGradient`, and say where, if q reaches a region in which the gradient is not finite.

    The point must be the best that a search for the optimum found, so that no step size is to blame.
    If a fit has turned NaN, a region further out is named too.
    """
    with np.errstate(all="ignore"):
        survey = Survey(model, GAUSSIAN, point)
        for widening in (*WIDENINGS, FAR_WIDENING) if fit_failed else WIDENINGS:
            z = point.sample(widening * survey.noise)
            if (found := survey.failed if widening == 1 else survey.fails(z)).any():
                break
        if not found.any() or survey.region(bad := z[found.argmax()]).only_overflows:
            return
    ending = ". A fit reaches there, so no step size can help"
    if widening not in WIDENINGS:
        ending = ", but a long fit or a large step can reach there"
    raise NonFiniteGradient(survey.explain(bad, "q at its best", ending))


def check_density_under(setup: Setup) -> None:
    """A gradient by hand can be finite where its density is not, so try the density at some draws from q."""
    if setup.model.built_in or "numpy" not in setup.model.backends:
        return
    count = max(min(DENSITY_DRAWS, 2**22 // (setup.width + setup.model.n)), 2)
    z = setup.point.sample(setup.base.draw(OPS, NumpyRandom(10), (count, setup.width)))
    if not (finite := np.isfinite(Evaluator(setup.model, 1).energies(z))).all():
        raise NonFiniteGradient(Survey(setup.model, setup.base, setup.point).explain(z[finite.argmin()]))
