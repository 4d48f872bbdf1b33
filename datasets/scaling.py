"""Standardising features, and noticing when they need it."""

import numpy as np

from .dataset import Array, Dataset, Matrix
from .errors import option
from .messages import warn
from .sparse import is_sparse

SCALE_RATIO = 100.0


def standardize_in_place(X: Array) -> Array:
    """Give each column mean 0 and variance 1. A constant column becomes exactly zero."""
    low, high = X.min(axis=0), X.max(axis=0)
    # A power of two loses no digits, and keeps the squares from overflowing or vanishing.
    np.ldexp(X, -np.frexp(np.maximum(-low, high))[1], out=X)
    X -= X.mean(axis=0)
    X[:, low == high] = 0.0
    X /= np.where(low == high, 1.0, _root_mean_square(X))
    return X


def warn_of_uneven_scales(data: Dataset) -> None:
    """Warn when one feature is so much larger than another that it decides the gradient's variance."""
    scales = _root_mean_square(data.X)
    low, high = data.X.min(axis=0), data.X.max(axis=0)
    if is_sparse(data.X):
        low, high = low.toarray().ravel(), high.toarray().ravel()
    # A rare indicator has a small mean square but an ordinary scale, so smallness is judged by the peak.
    peaks = np.where(low == high, np.inf, np.maximum(-low, high))
    large, small = int(scales.argmax()), int(peaks.argmin())
    if scales[large] > SCALE_RATIO * peaks[small]:
        warn(
            f"{data.name}: feature {data.features[large]!r} is typically {scales[large]:.3g} in size while "
            f"{data.features[small]!r} never exceeds {peaks[small]:.3g}, so the large features dominate the "
            f"variance. Use {option('standardize', True)} to put them on one scale."
        )


def _root_mean_square(X: Matrix) -> Array:
    if is_sparse(X):
        with np.errstate(over="ignore"):
            return np.sqrt(np.bincount(X.indices, X.data**2, X.shape[1]) / X.shape[0])
    return np.sqrt(np.einsum("ij,ij->j", X, X) / len(X))
