"""The record that every source of data becomes."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, unknown_name
from .messages import counted
from .sparse import canonical, is_sparse

Array = NDArray[np.float64]
Matrix = Any  # An `Array` or a `scipy.sparse.csr_array`.
MODELS = ("linear", "logistic", "poisson")


def check_model(model: str) -> None:
    if model not in MODELS:
        raise unknown_name("model", model, MODELS)


def is_count(values: Array) -> NDArray[np.bool_]:
    return (values >= 0) & (values == np.floor(values))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and a target, ready for a regression model.

    Attributes:
        name: The catalogue name or the file's name.
        X: Shape (rows, features), finite float64, without an intercept column. It is a C-contiguous array,
            or a `scipy.sparse.csr_array` with sorted indices, no duplicates and no stored zeros.
        y: Shape (rows,), float64; 0 or 1 when the model is logistic, and counts when it is poisson.
        model: "linear", "logistic" or "poisson".
        features: One name for each column of `X`.
        target: The name of `y`.
        positive: The label that is coded 1, or None unless the model is logistic.
        encoding: The encoding that a text file was taken to be in, unless that is UTF-8.
    """

    name: str
    X: Matrix = field(repr=False)
    y: Array = field(repr=False)
    model: str
    features: tuple[str, ...] = field(repr=False)
    target: str
    positive: str | None = None
    encoding: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_model(self.model)
        X = self.X if is_sparse(self.X) else np.ascontiguousarray(self.X, dtype=np.float64)
        y = np.ascontiguousarray(self.y, dtype=np.float64)
        if X.ndim != 2 or 0 in X.shape or y.shape != X.shape[:1] or len(self.features) != X.shape[1]:
            raise InputError(
                f"{self.name}: X has shape {X.shape}, y has shape {y.shape} and {len(self.features)} "
                "features are named. Give a non-empty 2-D X, one target a row and one name a column."
            )
        if is_sparse(X):
            X = canonical(X)
        if not np.isfinite([X.min(), X.max(), y.min(), y.max()]).all():  # Avoids a temporary as large as X.
            raise InputError(f"{self.name} holds NaN or infinite values. Remove those rows.")
        if self.model == "logistic" and not np.all((y == 0) | (y == 1)):
            raise InputError(f"{self.name}: a logistic target must be 0 or 1. load(X, y) codes other labels.")
        if self.model == "poisson" and not is_count(y).all():
            raise InputError(
                f"{self.name}: a poisson target must be counts, which are whole and not negative."
            )
        object.__setattr__(self, "X", X)
        object.__setattr__(self, "y", y)
        object.__setattr__(self, "features", tuple(self.features))

    def describe(self) -> str:
        """One line that gives the size, the target, the model, the positive class and an unusual encoding."""
        rows, features = self.X.shape
        positive = "" if self.positive is None else f", positive class {self.positive!r}"
        encoding = "" if self.encoding is None else f", read as {self.encoding}"
        return (
            f"{self.name}: {counted(rows, 'row')}, {counted(features, 'feature')}, "
            f"target {self.target!r}, {self.model} model{positive}{encoding}"
        )


def default_names(count: int) -> tuple[str, ...]:
    """Names for columns that have none: x0, x1, …, so that a name shows the position."""
    return tuple(f"x{j}" for j in range(count))
