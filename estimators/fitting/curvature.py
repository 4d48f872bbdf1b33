"""The curvature at the optimum shows whether a model is badly scaled, and gives coordinates that mend it."""

from dataclasses import dataclass
from typing import NamedTuple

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


class Marginal(NamedTuple):
    """This names one coordinate, and gives its standard deviation."""

    name: str
    sd: float


class CorrelatedPair(NamedTuple):
    """This names two coordinates, and gives their correlation."""

    names: list[str]
    correlation: float


@dataclass(frozen=True)
class Scaling:
    """This describes the Gaussian whose precision is the energy's mean curvature under q."""

    condition: float
    widest: Marginal
    narrowest: Marginal
    correlated: CorrelatedPair | None  # the most strongly correlated pair

    @property
    def is_bad(self) -> bool:
        return self.condition > BADLY_SCALED


def diagnose_scaling(model: Model, point: Point) -> Scaling:
    """Diagnose the model's scaling from a `point` that is the optimum of its family.

    There CCᵀ is the inverse of the mean curvature, if the family holds every covariance.
    """
    name, correlated, complete = model.layout.name, None, point.family.complete
    if not complete and not matrix_fits(model.d, OPTIONAL_AND_SLOW):
        spreads = deviations = point.spreads
    else:
        root = point.C if complete else _with_correlations(model, point.m, point.square_root)
        spreads, deviations = np.linalg.svd(root, compute_uv=False), np.linalg.norm(root, axis=1)
        units = root / deviations[:, None]
        correlations = np.triu(units @ units.T, 1)
        i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        if i < j:
            correlated = CorrelatedPair([name(int(i)), name(int(j))], float(correlations[i, j]))
    ends = int(deviations.argmax()), int(deviations.argmin())
    widest, narrowest = (Marginal(name(end), float(deviations[end])) for end in ends)
    return Scaling(float(spreads.max() / spreads.min()) ** 2, widest, narrowest, correlated)


def _with_correlations(model: Model, m: np.ndarray, C: np.ndarray) -> np.ndarray:
    """Return a root of H⁻¹, for the mean curvature H. Stein's identity, E guᵀ = HC, needs only gradients."""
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
