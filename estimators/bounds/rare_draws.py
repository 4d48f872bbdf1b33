"""How much of a regression's variance may come from draws too rare for a run to have met."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..models.likelihoods.linear import Linear
from ..models.regression import Regression
from ..models.sparse_rows import dense, row_squares
from ..setup import Setup
from .forms import FORMS, PLAIN
from .residual import residual_bound

FAR = 2.0  # standard deviations, beyond which an event counts as rare
FEWEST_HITS = 10  # a row's rare event is measured well once a run meets it this often


def unseen_spread(setup: Setup, draws: int) -> float:
    """By how much the root of the variance may fall short, if the draws missed every such event.

    It is a guide and not a bound: it takes each row's predictor to be Gaussian, whatever the base.
    An estimator of no known form is taken to meet the same events as the energy's gradient.
    """
    model, form = setup.model, FORMS.get(setup.estimator.pathwise or "", PLAIN)
    if not isinstance(model, Regression) or isinstance(model, Linear):
        return 0.0
    s = model.spreads(setup.point)
    series = model.slope_series(model.predictor(setup.m), s, 1)
    square, weighted = np.maximum(series.square, 1e-300), np.maximum(series.weighted_square, 0)
    # The variance of a straight line comes from t² = 3 on average, and that of a rare step from beyond it.
    distance = np.sqrt(np.maximum(weighted / square - 3, 0))
    chance, size = special.ndtr(-distance), setup.width * square + weighted
    if form.from_hessian:  # the curvature is felt only while the predictor is near its step
        chance, size = chance * np.minimum(1, 4 * (1 + distance) / np.maximum(s, 1)), series.derivative_square
    rho = np.sqrt(np.maximum(size, 0)) * (draws * setup.particles * chance < FEWEST_HITS)
    one_row = (rho**2 * row_squares(model.X)) @ setup.sampler.inverse_probabilities if setup.sampler else 0
    return math.sqrt((residual_bound(model, rho) + setup.share * one_row) / setup.particles)


class RareSteps(NamedTuple):
    """These rows of a regression have most of their variance from far out along one direction of u."""

    rows: np.ndarray
    places: np.ndarray  # (rows, width): the u around which that variance lies
    variances: np.ndarray  # about how much it is


def rare_steps(setup: Setup, most: int) -> RareSteps | None:
    """Return the rows with the most such variance, or None for another model. It is a guide, as above."""
    model = setup.model
    if not isinstance(model, Regression) or isinstance(model, Linear):
        return None
    eta, s = model.predictor(setup.m), model.spreads(setup.point)
    with np.errstate(all="ignore"):
        series = model.slope_series(eta, s, 1)
        t = np.sqrt(np.maximum(series.weighted_square / np.maximum(series.square, 1e-300) - 1, 0))
        variances = (setup.width * series.square + series.weighted_square) * row_squares(model.X)
        variances *= 1 + (setup.share * setup.sampler.inverse_probabilities if setup.sampler else 0)
        variances = np.where(np.isfinite(variances) & (t > FAR), variances, 0)
        rows = np.argsort(-variances, kind="stable")[: min(most, np.count_nonzero(variances))]
        above, below = (np.abs(model.slope(eta + side * s * t) - series.mean) for side in (1, -1))
    axes = setup.family.project(setup.packed, dense(model.X[rows])) / s[rows, None]
    return RareSteps(
        rows, np.where(above > below, t, -t)[rows, None] * axes, variances[rows] / setup.particles
    )
