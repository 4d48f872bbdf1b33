"""Seeded synthetic regression data."""

import math
from numbers import Integral, Real

import numpy as np

from .dataset import Array, Dataset, check_model, default_names
from .errors import InputError
from .limits import check_size

_BLOCK_VALUES = 1 << 18
_SIGNAL_SD = 2.0
_NOISE_SD = 2.0
_UNEVEN_DECADES = 3.0


def synthetic(
    rows: int,
    dim: int,
    *,
    model: str = "logistic",
    condition: float = 10.0,
    uneven: bool = False,
    seed: int = 0,
) -> Dataset:
    """Correlated Gaussian features, and targets drawn from the model.

    The features' covariance has trace 1, so a typical row has norm 1 whatever `dim` is. The true linear
    predictor has a standard deviation of about 2, and a linear target has noise of variance 4.

    Args:
        rows: The number of rows; it may be below `dim`.
        dim: The number of features.
        model: "logistic", "linear" or "poisson". A count's log rate is a quarter of the predictor.
        condition: The condition number of the covariance, whose eigenvalues are spaced geometrically.
        uneven: Multiply each row by a log-uniform factor that spans three orders of magnitude around 1.
        seed: The same seed gives the same data.
    """
    check_model(model)
    for name, value, least in (("rows", rows, 1), ("dim", dim, 1), ("seed", seed, 0)):
        if isinstance(value, bool) or not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if not isinstance(condition, Real) or not 1 <= float(condition) < math.inf:
        raise InputError(f"condition must be a finite number of at least 1, not {condition!r}.")
    check_size(int(rows), int(dim), "The synthetic set")

    shape_rng, feature_rng, scale_rng, target_rng = np.random.default_rng(seed).spawn(4)
    spectrum = shape_rng.permutation(np.geomspace(1.0, 1.0 / float(condition), dim))
    scales = np.sqrt(spectrum / spectrum.sum())
    weights = _SIGNAL_SD * shape_rng.choice([-1.0, 1.0], dim)

    X = np.empty((rows, dim))
    step = max(1, _BLOCK_VALUES // dim)
    for start in range(0, rows, step):
        block = X[start : start + step]
        # The Hartley transform is a rotation that needs no dim × dim matrix.
        rotated = np.fft.fft(feature_rng.standard_normal(block.shape) * scales, norm="ortho")
        np.subtract(rotated.real, rotated.imag, out=block)
    if uneven:
        X *= 10.0 ** (_UNEVEN_DECADES * scale_rng.uniform(-0.5, 0.5, (rows, 1)))

    y, positive = _TARGETS[model](X @ weights, target_rng)
    name = f"synthetic-{rows}x{dim}" + ("-uneven" if uneven else "")
    return Dataset(name, X, y, model, default_names(dim), "y", positive)


def _linear_target(predictor: Array, rng: np.random.Generator) -> tuple[Array, str | None]:
    return predictor + _NOISE_SD * rng.standard_normal(len(predictor)), None


def _logistic_target(predictor: Array, rng: np.random.Generator) -> tuple[Array, str | None]:
    return (predictor > rng.logistic(size=len(predictor))).astype(np.float64), "1"


def _poisson_target(predictor: Array, rng: np.random.Generator) -> tuple[Array, str | None]:
    """Uneven rows can have any predictor, so the log rate is held below 10."""
    return rng.poisson(np.exp(np.minimum(predictor / 4, 10))).astype(np.float64), None


# Each gives y and its positive label.
_TARGETS = {"linear": _linear_target, "logistic": _logistic_target, "poisson": _poisson_target}
