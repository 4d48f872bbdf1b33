"""The subsampling schemes: how likely each row is to be drawn."""

import numpy as np

from gradnoise.datasets.batches import Sampler
from gradnoise.datasets.errors import InputError

from .bases import Base
from .bounds.rows import row_constants, row_norms
from .models.model import Model
from .models.regression import Regression

SCHEMES = ("full", "uniform", "without-replacement", "proportional", "optimal-scalar", "optimal-matrix")


def make_sampler(
    scheme: str, size: int, model: Model, base: Base, m: np.ndarray, C: np.ndarray
) -> Sampler | None:
    if scheme == "full":
        return None
    if scheme in ("uniform", "without-replacement"):
        return Sampler(model.n, size, replace=scheme == "uniform")
    if not isinstance(model, Regression):
        raise InputError(
            f"{scheme} sampling needs each row's smoothness, which is known only for linear and "
            "logistic regression. Use --sampling uniform or without-replacement."
        )
    if scheme == "proportional":
        scores = row_constants(model)
    else:
        scalar, matrix = row_norms(model, m, C)
        scores = np.sqrt((scalar if scheme == "optimal-scalar" else matrix).dense_esn(base, model.d))
    # A row whose gradient vanishes at this point still needs a positive probability.
    scores = np.maximum(scores, 1e-12 * scores.mean()) if scores.any() else np.ones(model.n)
    return Sampler(model.n, size, scores / scores.sum())
