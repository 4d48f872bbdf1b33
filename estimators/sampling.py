"""The subsampling schemes: how likely each row is to be drawn."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .batches import Sampler
from .models.model import Model
from .models.regression import Regression
from .models.row_smoothness import row_constants, row_norms
from .variational.bases import Base
from .variational.point import Point


class Scheme(NamedTuple):
    """Without `scores`, every row is equally likely."""

    replace: bool = True
    scores: Callable[[Regression, Base, Point], np.ndarray] | None = None
    # Whether a fit takes its batches in turn from one shuffle of the rows. Each batch alone is then drawn
    # without replacement, so at one point the two schemes are the same.
    in_epochs: bool = False


def _smoothness(model: Regression, base: Base, point: Point) -> np.ndarray:
    return row_constants(model)


def _root_of_scalar_bound(model: Regression, base: Base, point: Point) -> np.ndarray:
    return np.sqrt(row_norms(model, point)[0].dense_esn(base, point.width))


def _root_of_matrix_bound(model: Regression, base: Base, point: Point) -> np.ndarray:
    return np.sqrt(row_norms(model, point)[1].dense_esn(base, point.width))


SCHEMES = {
    "full": Scheme(),
    "uniform": Scheme(),
    "without-replacement": Scheme(replace=False),
    "reshuffle": Scheme(replace=False, in_epochs=True),
    "proportional": Scheme(scores=_smoothness),
    "optimal-scalar": Scheme(scores=_root_of_scalar_bound),
    "optimal-matrix": Scheme(scores=_root_of_matrix_bound),
}


def make_sampler(name: str, size: int, model: Model, base: Base, point: Point) -> Sampler | None:
    """None for the full batch."""
    if name == "full":
        return None
    scheme = SCHEMES[name]
    if scheme.scores is None:
        return Sampler(model.n, size, replace=scheme.replace)
    assert isinstance(model, Regression)  # any other model has been refused
    scores = scheme.scores(model, base, point)
    # A row whose gradient vanishes at this point still needs a positive probability.
    scores = np.maximum(scores, 1e-12 * scores.mean()) if scores.any() else np.ones(model.n)
    return Sampler(model.n, size, scores / scores.sum())


def row_share(n: int, name: str, batch_size: int) -> float:
    """The fraction of one row's subsampling variance that is left in a batch: 0 for the full batch."""
    return 0.0 if name == "full" else Sampler(n, batch_size, replace=SCHEMES[name].replace).share
