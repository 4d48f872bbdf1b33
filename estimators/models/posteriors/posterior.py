"""What the built-in posteriors share. Each is written once, for all three frameworks and for many points."""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Array, Arrays, Ops
from ...backends import find_backend
from ...batches import Batch
from ..model import Model

LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_STEP = 1e-30  # imaginary


class Rows(NamedTuple):
    """The rows in use. Each array has shape (N, ...) on the full batch, and (..., 1, B, ...) on a batch."""

    data: Arrays
    weights: Array  # 1.0 on the full batch


class Posterior(Model):
    """log p(z) = log_prior(z) + Σ log_rows(z), with every constant and log-Jacobian.

    A subclass that runs on NumPy also gives both gradients by hand, in operations that hold for complex z.
    """

    grows_exponentially = True  # each has a scale, whose logarithm is a coordinate

    def __init__(
        self, name: str, shapes: dict[str, tuple[int, ...]], rows: Arrays, **shared: np.ndarray
    ) -> None:
        """`shapes` are the sites in the order of z. The arrays in `rows` have a first axis for the rows."""
        self.name, self.shapes, self.arrays = name, shapes, {"rows": rows, **shared}
        self.d = sum(map(math.prod, shapes.values()))
        self.n = len(next(iter(rows.values()), ()))

    def log_prior(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        """Of shape (..., K). It has every term that belongs to no row."""
        raise NotImplementedError

    def log_rows(self, xp: Ops, arrays: Arrays, z: Array, data: Arrays) -> Array:
        """Of shape (..., K, rows)."""
        raise NotImplementedError

    def prior_gradient(self, arrays: Arrays, z: np.ndarray) -> np.ndarray:
        """Of `log_prior`."""
        raise NotImplementedError

    def rows_gradient(self, z: np.ndarray, rows: Rows) -> np.ndarray:
        """Of the weighted sum of `log_rows`."""
        raise NotImplementedError

    def constrained(self, xp: Ops, arrays: Arrays, z: Array) -> Arrays:
        """Each site on its own scale, and anything derived from them, with z's leading axes."""
        raise NotImplementedError

    def coordinate_names(self) -> list[str]:
        return [
            f"{site}{list(index) or ''}" for site, shape in self.shapes.items() for index in np.ndindex(shape)
        ]

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        backend = find_backend(self.home)
        with backend.context():
            values = self.constrained(backend.xp, backend.put(self.arrays), backend.put(z))
            return {name: backend.get(value) for name, value in values.items()}

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        prior = self.log_prior(xp, arrays, z)
        if not self.n:
            return -prior
        rows = _in_use(arrays, batch)
        terms = self.log_rows(xp, arrays, z, rows.data)
        if batch is None:
            return -(prior + terms.sum(-1))
        return -(prior * (rows.weights.sum(-1) / self.n) + (terms * rows.weights).sum(-1))

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return -self.log_rows(xp, arrays, z, arrays["rows"])

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        prior = self.prior_gradient(arrays, z)
        if not self.n:
            return -prior
        rows = _in_use(arrays, batch)
        if batch is not None:
            prior *= rows.weights.sum(-1, keepdims=True) / self.n
        return -(prior + self.rows_gradient(z, rows))

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        """By the complex step, which differentiates the gradient with no cancellation, a column at a time."""
        columns = [
            self.gradient(arrays, z + 1j * _STEP * unit, batch).imag.mean(-2) for unit in np.eye(self.d)
        ]
        return (np.stack(columns, -1) / _STEP).astype(z.dtype)

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        return (self.gradient(arrays, z + 1j * _STEP * v.astype(float), batch).imag / _STEP).astype(z.dtype)


def _in_use(arrays: Arrays, batch: Batch | None) -> Rows:
    if batch is None:
        return Rows(arrays["rows"], 1.0)
    places = batch.rows[..., None, :]
    return Rows(
        {name: column[places] for name, column in arrays["rows"].items()}, batch.weights[..., None, :]
    )


def log_normal(xp: Ops, x: Array, mean: Array, log_sd: Array) -> Array:
    """`log_sd` is a number or an array."""
    precision = math.exp(-2 * log_sd) if isinstance(log_sd, float) else xp.exp(-2 * log_sd)
    return (x - mean) ** 2 * (-0.5 * precision) - (log_sd + LOG_ROOT_2PI)


def log_half_normal(xp: Ops, log_x: Array, scale: float) -> Array:
    """The density of log x, where x is half-normal."""
    return log_x - xp.exp(2 * log_x) / (2 * scale**2) + (math.log(2 / scale) - LOG_ROOT_2PI)


def log_half_cauchy(xp: Ops, log_x: Array, scale: float) -> Array:
    """The density of log x, where x is half-Cauchy. Its derivative is −tanh(log x − log scale)."""
    ratio = log_x - math.log(scale)
    return ratio - xp.softplus(2 * ratio) + math.log(2 / math.pi)


def sigmoid(xp: Ops, x: Array) -> Array:
    return (1 + xp.tanh(x / 2)) / 2


def predict(z: Array, X: Array) -> Array:
    """Each point's inner product with each row of `Rows.data`, of shape (..., K, rows)."""
    return z @ (X if X.ndim == 2 else X[..., 0, :, :]).mT


def pull_back(slopes: np.ndarray, X: np.ndarray) -> np.ndarray:
    """The gradient in z of the sum of `slopes` times `predict`."""
    return slopes @ (X if X.ndim == 2 else X[..., 0, :, :])


def pick(xp: Ops, values: Array, index: Array) -> Array:
    """Each row's own entry of `values`, which has shape (..., K, entries)."""
    return values[..., index] if index.ndim == 1 else xp.take_along(values, index)


def gather(slopes: np.ndarray, index: np.ndarray, entries: int) -> np.ndarray:
    """The gradient in the values of the sum of `slopes` times `pick`."""
    points = math.prod(slopes.shape[:-1])
    total = np.zeros(points * entries, slopes.dtype)
    places = entries * np.arange(points).reshape(*slopes.shape[:-1], 1) + index
    np.add.at(total, places.ravel(), slopes.ravel())
    return total.reshape(*slopes.shape[:-1], entries)
