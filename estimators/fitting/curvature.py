"""The curvature at the optimum: what it says of a model's scaling, and the coordinates that mend it."""

from dataclasses import dataclass

import numpy as np

from ..memory_budget import OPTIONAL_AND_SLOW, matrix_fits
from ..models.model import Model
from ..models.regression import Regression
from ..models.rescaling import Rescaled, Transformed, rescale
from ..refusals import refuse, rescaling_refusal
from ..variational.bases import GAUSSIAN
from ..variational.families import DENSE, TRIANGULAR
from ..variational.point import Point
from .elbo import Elbo
from .optimum import ROUGH_DRAWS, ROUGH_SLACK, optimum

BADLY_SCALED = 1e4  # a condition number at which the widest direction is 100 times the narrowest


@dataclass(frozen=True)
class Scaling:
    """From the Gaussian that has the energy's mean curvature under q."""

    condition: float
    widest: tuple[str, float]  # a coordinate's name and its standard deviation
    narrowest: tuple[str, float]
    correlated: tuple[str, str, float] | None  # the most strongly correlated pair

    @property
    def is_bad(self) -> bool:
        return self.condition > BADLY_SCALED


def diagnose_scaling(model: Model, point: Point) -> Scaling:
    """At an optimum. There CCᵀ is the inverse of the mean curvature, if the family holds every covariance."""
    name, correlated, complete = model.layout.name, None, point.family.complete
    if not complete and not matrix_fits(model.d, OPTIONAL_AND_SLOW):
        spreads = deviations = point.spreads
    else:
        root = point.C if complete else _with_correlations(model, point.m, point.square_root)
        spreads, deviations = np.linalg.svd(root, compute_uv=False), np.linalg.norm(root, axis=1)
        units = root / deviations[:, None]
        correlations = np.triu(units @ units.T, 1)
        i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        correlated = (name(int(i)), name(int(j)), float(correlations[i, j])) if i < j else None
    ends = int(deviations.argmax()), int(deviations.argmin())
    widest, narrowest = ((name(end), float(deviations[end])) for end in ends)
    return Scaling(float(spreads.max() / spreads.min()) ** 2, widest, narrowest, correlated)


def _with_correlations(model: Model, m: np.ndarray, C: np.ndarray) -> np.ndarray:
    """A root of the inverse mean curvature H. Stein's identity gives E guᵀ = HC from gradients alone."""
    standard = C.T @ Elbo(model, GAUSSIAN, DENSE, 1024).expected(Point(DENSE, m, C)).C
    if not np.isfinite(standard).all():
        return C
    spectrum, basis = np.linalg.eigh((standard + standard.T) / 2)
    return C @ basis / np.sqrt(np.maximum(np.abs(spectrum), 1e-12))


def rescale_by_curvature(model: Model) -> Rescaled:
    """A rough fit of a full Gaussian gives the centre, and the Cholesky factor of the inverse mean curvature.

    A mode would not do, since a funnel has none. A regression has its curvature in closed form.
    """
    refuse(rescaling_refusal(model.d))
    if isinstance(model, Regression):
        return rescale(model)
    rough = optimum(model, GAUSSIAN, TRIANGULAR, slack=ROUGH_SLACK, draws=ROUGH_DRAWS, learn=True)
    if rough.point.parameters is not None:  # the curvature that matters is that of the learned model
        model = model.with_parameters(rough.point.parameters)
    return Rescaled(Transformed(model, rough.m, rough.C), model, rough.m, rough.C)
