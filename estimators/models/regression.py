"""What every likelihood's regression shares: f(z) = prior(z) + Σ_n φ(x_nᵀz + offset_n)."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from gradnoise.datasets.sparse import is_sparse

from ..arrays import Array, Arrays, Ops, flatten, times
from ..backends.numpy import OPS
from ..batches import Batch
from ..variational.point import Point
from .gram import gram, gram_norm
from .mode import ModeNotFound, find_mode
from .model import Model, Smoothness
from .slope_series import SlopeSeries
from .sparse_rows import Matrix, SparseBatch, column_squares, dense

TILE = 2**15  # numbers in a tile of logits: small enough to stay in a core's own cache


@dataclass(frozen=True, eq=False)
class Prior:
    """The energy ½ (z − center)ᵀ precision (z − center) + constant. The precision may be a scalar."""

    precision: float | np.ndarray
    center: np.ndarray
    constant: float

    @classmethod
    def isotropic(cls, variance: float, d: int) -> "Prior":
        return cls(1 / variance, np.zeros(d), d / 2 * math.log(2 * math.pi * variance))

    @cached_property
    def is_isotropic(self) -> bool:
        return np.ndim(self.precision) == 0

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.precision * np.eye(len(self.center)) if self.is_isotropic else np.asarray(self.precision)

    @cached_property
    def spectrum(self) -> np.ndarray:
        return np.atleast_1d(self.precision) if self.is_isotropic else np.linalg.eigvalsh(self.matrix)

    @cached_property
    def covariance(self) -> float | np.ndarray:
        return 1 / self.precision if self.is_isotropic else np.linalg.inv(self.matrix)

    def pull(self, m: np.ndarray, C: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The prior's gradient at m + Cu is a + Bu, with this a and B."""
        return np.dot(self.precision, m - self.center), np.dot(self.precision, C)

    def pull_within(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The same, with only the free entries of B."""
        if self.is_isotropic:
            return self.pull(point.m, point.packed)
        return self.matrix @ (point.m - self.center), point.family.left_multiply(
            OPS, self.matrix, point.packed
        )


class Regression(Model):
    """A subclass gives φ and its derivatives, and `theta`, the largest value of φ″, if it has one.

    Only a `lean` one may have a sparse X, and its prior is isotropic.
    """

    theta: float
    names: list[str] | None = None  # of the columns of X

    def __init__(self, X: Matrix, offset: np.ndarray | None, prior: Prior, lean: bool = False) -> None:
        self.X, self.offset, self.prior, self.lean, self.sparse = X, offset, prior, lean, is_sparse(X)
        self.n, self.d = X.shape
        self.arrays = {"X": X}
        if self.sparse:
            self.arrays["window"] = np.arange(np.diff(X.indptr).max())
        if offset is not None:
            self.arrays["offset"] = offset
        if not prior.is_isotropic:
            self.arrays |= {"precision": prior.matrix, "prior_center": prior.center}

    def loss(self, xp: Ops, eta: Array) -> Array:
        """φ."""
        raise NotImplementedError

    def slope(self, eta: np.ndarray) -> np.ndarray:
        """φ′. It may overwrite `eta`."""
        raise NotImplementedError

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        """φ″."""
        raise NotImplementedError

    def slope_series(self, mu: np.ndarray, s: np.ndarray, degree: int) -> SlopeSeries:
        """φ′(μ + st) for each row, up to `degree` + 2."""
        raise NotImplementedError

    def row_roots(self, start: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """φ′(η) where η = start − reach·φ′(η), which locates a row's own stationary point."""
        raise NotImplementedError

    def with_parts(self, X: np.ndarray, offset: np.ndarray, prior: Prior) -> Self:
        """The same likelihood on other rows and another prior."""
        raise NotImplementedError

    @cached_property
    def mode(self) -> np.ndarray:
        return find_mode(self)

    @property
    def rescaling_curvature(self) -> np.ndarray:
        return self.largest_hessian

    @property
    def width(self) -> int:
        """JAX and PyTorch hold a product for each value of a sparse X."""
        return super().width + (self.X.nnz if self.sparse else 0)

    @property
    def row_size(self) -> int:
        return len(self.arrays["window"]) if self.sparse else self.d

    def coordinate_names(self) -> list[str]:
        return self.names or super().coordinate_names()

    def coordinate_sites(self) -> list[str]:
        """The levels of one text column, which are named column=level, make one site."""
        names = self.coordinate_names()
        levels = Counter(name.partition("=")[0] for name in names if "=" in name)
        return [column if levels[column := name.partition("=")[0]] > 1 else name for name in names]

    def constrain(self, z: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.coordinate_names(), z.T, strict=True))

    def energy(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> Array:
        if self.prior.is_isotropic:
            prior = self.prior.precision / 2 * (z * z).sum(-1)
        else:
            prior = 0.5 * ((z - arrays["prior_center"]) * self._prior_gradient(arrays, z)).sum(-1)
        prior = prior + self.prior.constant
        losses = self.loss(xp, self._predict(xp, arrays, z, batch)[1])
        if batch is None:
            return prior + losses.sum(-1)
        weights = batch.weights[..., None, :]
        return prior * (weights.sum(-1) / self.n) + (losses * weights).sum(-1)

    def gradient(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        g = self._prior_gradient(arrays, z)
        if batch is not None:
            X, eta = self._predict(OPS, arrays, z, batch)
            weights = batch.weights[..., None, :]
            g *= weights.sum(-1, keepdims=True) / self.n
            g += _pull(X, self.slope(eta) * weights)
            return g
        if self.sparse:
            X, eta = self._predict(OPS, arrays, z, None)
            g += _pull(X, self.slope(eta))
            return g
        points, total = flatten(z), flatten(g)
        for rows in self.chunks(max(TILE // len(points), 128)):
            X = arrays["X"][rows]
            eta = points @ X.T
            if self.offset is not None:
                eta += arrays["offset"][rows]
            total += self.slope(eta) @ X
        return total.reshape(z.shape)

    def hessian(self, arrays: Arrays, z: np.ndarray, batch: Batch | None) -> np.ndarray:
        X, eta = self._predict(OPS, arrays, z, batch)
        curvature, prior = self.curvature(eta).mean(-2), self.prior.matrix.astype(z.dtype)
        if batch is None:
            return np.stack([gram(X, weights) for weights in curvature]) + prior
        X, share = dense(X), batch.weights.sum(-1)[:, None, None] / self.n
        return (X * (curvature * batch.weights)[..., None]).mT @ X + share * prior

    def hessian_times(self, arrays: Arrays, z: np.ndarray, v: np.ndarray, batch: Batch | None) -> np.ndarray:
        X, eta = self._predict(OPS, arrays, z, batch)
        prior = self.prior.precision * v if self.prior.is_isotropic else times(v, arrays["precision"])
        if batch is None:
            return prior + _pull(X, self.curvature(eta) * self._products(OPS, X, v))
        weights = batch.weights[..., None, :]
        share = weights.sum(-1, keepdims=True) / self.n
        return share * prior + _pull(X, self.curvature(eta) * weights * self._products(OPS, X, v))

    def chunks(self, size: int | None = None) -> Iterator[slice]:
        """Slices that cover the rows, by default small enough for (rows, d) temporaries to be cheap."""
        size = size or max(2**18 // self.d, 1 if self.lean else 256)
        return (slice(start, start + size) for start in range(0, self.n, size))

    def predictor(self, z: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """η at one point."""
        X = self.X if rows == slice(None) else self.X[rows]
        return X @ z + (0.0 if self.offset is None else self.offset[rows])

    def spreads(self, point: Point) -> np.ndarray:
        """The standard deviation of each row's η, under this q."""
        if self.sparse:
            own, shared = np.hsplit(point.packed.reshape(self.d, -1), [1])
            return np.sqrt((self.X * self.X) @ own[:, 0] ** 2 + ((self.X @ shared) ** 2).sum(1))
        along = point.family.spreads_along
        return np.concatenate([along(self.X[rows], point.packed) for rows in self.chunks()])

    def gram_times_scale(self, weights: np.ndarray, point: Point) -> np.ndarray:
        """The free entries of Xᵀdiag(weights)XC. The d × d matrix is made only if C is as large."""
        X = self.X

        def product(V: np.ndarray) -> np.ndarray:
            return gram(X, weights) @ V if V.shape[1] >= self.d else X.T @ (weights[:, None] * (X @ V))

        return point.family.multiply(OPS, point.packed, product, lambda: column_squares(X, weights))

    @cached_property
    def largest_hessian(self) -> np.ndarray:
        """M = prior precision + θXᵀX."""
        return self.prior.matrix + self.theta * (self.X.T @ self.X)

    @cached_property
    def scalar_smoothness(self) -> Smoothness | None:
        """The constants that need no matrix, or None if the mode is not found."""
        c = float(self.prior.spectrum[0])
        try:
            return Smoothness(self.mode, c + gram_norm(self.X, np.full(self.n, self.theta)), c)
        except ModeNotFound:
            return None

    def _prior_gradient(self, arrays: Arrays, z: Array) -> Array:
        if self.prior.is_isotropic:
            return self.prior.precision * z
        return times(z - arrays["prior_center"], arrays["precision"])

    def _rows(self, xp: Ops, arrays: Arrays, batch: Batch | None) -> Array:
        """The features of the rows in use."""
        if batch is None:
            return arrays["X"]
        if self.sparse:
            return SparseBatch.of(xp, arrays["X"], arrays["window"], batch.rows, self.d)
        return arrays["X"][batch.rows]

    def _products(self, xp: Ops, X: Array, z: Array) -> Array:
        """Of each point with each row: (..., K, rows)."""
        if isinstance(X, SparseBatch):
            return X.predict(xp, z)
        if self.sparse:
            return xp.sparse_products(flatten(z), X).reshape(*z.shape[:-1], self.n)
        return times(z, X.T) if X.ndim == 2 else z @ X.mT

    def _predict(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> tuple[Array, Array]:
        """The rows in use, and η of shape (..., K, rows)."""
        X = self._rows(xp, arrays, batch)
        eta = self._products(xp, X, z)
        if self.offset is None:
            return X, eta
        return X, eta + (arrays["offset"] if batch is None else arrays["offset"][batch.rows][..., None, :])


def _pull(X: Matrix | SparseBatch, slopes: np.ndarray) -> np.ndarray:
    """The sum of the rows, weighted by `slopes` (..., K, rows)."""
    if isinstance(X, SparseBatch):
        return X.pull(slopes)
    if X.ndim == 2:
        return times(slopes, X)
    return slopes * X if X.shape[-2] == 1 else slopes @ X


@dataclass(frozen=True)
class Likelihood:
    """One value of `--model`."""

    name: str
    # From (X, y, prior, noise variance, lean). X is a copy of the data, which it may change.
    build: Callable[[Matrix, np.ndarray, Prior, float, bool], Regression]
    quadratic: bool = False  # whether the posterior is Gaussian, on which more of the bounds are proved
