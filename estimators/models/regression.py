"""Every likelihood's regression has the energy f(z) = prior(z) + Σ_n φ(x_nᵀz + offset_n)."""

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
from .gram import Gram, MatrixFreeGram
from .mode import ModeNotFound, find_mode
from .model import MATRICES_KEPT, Model, Smoothness
from .prior import Prior
from .slope_series import SlopeSeries
from .sparse_rows import Matrix, SparseBatch, dense

TILE = 2**15  # numbers in a tile of logits: small enough to stay in a core's own cache


class Regression(Model):
    """A subclass gives φ and its derivatives, and `theta`, the largest value of φ″, if it has one.

    `gram_form` is the kind of Gram operator that it works with. With a `MatrixFreeGram` the prior must be
    isotropic, and only then may X be sparse.
    """

    theta: float
    names: list[str] | None = None  # of the columns of X

    def __init__(
        self, X: Matrix, offset: np.ndarray | None, prior: Prior, gram_form: type[Gram] = Gram
    ) -> None:
        self.X, self.offset, self.prior, self.gram_form = X, offset, prior, gram_form
        self.sparse = is_sparse(X)
        self.n, self.d = X.shape
        self.arrays = {"X": X}
        if self.sparse:
            self.arrays["window"] = np.arange(np.diff(X.indptr).max())
        if offset is not None:
            self.arrays["offset"] = offset
        if not prior.is_isotropic:
            self.arrays |= {"precision": prior.matrix, "prior_center": prior.center}

    def loss(self, xp: Ops, eta: Array) -> Array:
        """Return φ(η), the loss of a row whose linear predictor is η."""
        raise NotImplementedError

    def slope(self, eta: np.ndarray) -> np.ndarray:
        """Return φ′(η). It may overwrite `eta`."""
        raise NotImplementedError

    def curvature(self, eta: np.ndarray) -> np.ndarray:
        """Return φ″(η)."""
        raise NotImplementedError

    def slope_series(self, mu: np.ndarray, s: np.ndarray, degree: int) -> SlopeSeries:
        """Expand each row's φ′(μ + st) in Hermite polynomials of t, up to `degree` + 2."""
        raise NotImplementedError

    def row_roots(self, start: np.ndarray, reach: np.ndarray) -> np.ndarray:
        """Return φ′(η) where η = start − reach·φ′(η), which locates a row's own stationary point."""
        raise NotImplementedError

    def with_parts(self, X: np.ndarray, offset: np.ndarray, prior: Prior) -> Self:
        """Return a model with the same likelihood on other rows and another prior."""
        raise NotImplementedError

    def gram(self, weights: np.ndarray) -> Gram:
        """Return the operator Xᵀdiag(weights)X."""
        return self.gram_form(self.X, weights)

    @property
    def matrix_free(self) -> bool:
        """A matrix-free model goes without what products cannot give, such as the `matrix` bound."""
        return self.gram_form is MatrixFreeGram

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

    @property
    def footprint(self) -> int:
        return self.X.size + MATRICES_KEPT * self.gram_form.size(self.d)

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

    def row_energies(self, xp: Ops, arrays: Arrays, z: Array) -> Array:
        return self.loss(xp, self._predict(xp, arrays, z, None)[1])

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
            return np.stack([self.gram_form(X, weights).matrix for weights in curvature]) + prior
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
        """Yield slices that cover the rows, by default small enough for (rows, d) temporaries to be cheap."""
        size = size or max(2**18 // self.d, self.gram_form.fewest_rows)
        return (slice(start, start + size) for start in range(0, self.n, size))

    def predictor(self, z: np.ndarray, rows: slice = slice(None)) -> np.ndarray:
        """Return each row's linear predictor η at one point."""
        X = self.X if rows == slice(None) else self.X[rows]
        return X @ z + (0.0 if self.offset is None else self.offset[rows])

    def spreads(self, point: Point) -> np.ndarray:
        """Return the standard deviation of each row's η, under this q."""
        if self.sparse:
            own, shared = np.hsplit(point.packed.reshape(self.d, -1), [1])
            return np.sqrt((self.X * self.X) @ own[:, 0] ** 2 + ((self.X @ shared) ** 2).sum(1))
        along = point.family.spreads_along
        return np.concatenate([along(self.X[rows], point.packed) for rows in self.chunks()])

    def gram_times_scale(self, weights: np.ndarray, point: Point) -> np.ndarray:
        """Return the free entries of Xᵀdiag(weights)XC, packed."""
        gram = self.gram(weights)
        return point.family.multiply(OPS, point.packed, gram.times, gram.diagonal)

    @cached_property
    def largest_hessian(self) -> np.ndarray:
        """No Hessian exceeds this matrix, M = prior precision + θXᵀX."""
        return self.prior.matrix + self.theta * (self.X.T @ self.X)

    @cached_property
    def scalar_smoothness(self) -> Smoothness | None:
        """These are the constants that need no matrix. There are none if the mode is not found."""
        c = float(self.prior.spectrum[0])
        try:
            return Smoothness(self.mode, c + self.gram(np.full(self.n, self.theta)).norm(), c)
        except ModeNotFound:
            return None

    def _prior_gradient(self, arrays: Arrays, z: Array) -> Array:
        if self.prior.is_isotropic:
            return self.prior.precision * z
        return times(z - arrays["prior_center"], arrays["precision"])

    def _rows(self, xp: Ops, arrays: Arrays, batch: Batch | None) -> Array:
        """Return the features of the rows in use."""
        if batch is None:
            return arrays["X"]
        if self.sparse:
            return SparseBatch.of(xp, arrays["X"], arrays["window"], batch.rows, self.d)
        return arrays["X"][batch.rows]

    def _products(self, xp: Ops, X: Array, z: Array) -> Array:
        """Multiply each point by each row, which gives the shape (..., K, rows)."""
        if isinstance(X, SparseBatch):
            return X.predict(xp, z)
        if self.sparse:
            return xp.sparse_products(flatten(z), X).reshape(*z.shape[:-1], self.n)
        return times(z, X.T) if X.ndim == 2 else z @ X.mT

    def _predict(self, xp: Ops, arrays: Arrays, z: Array, batch: Batch | None) -> tuple[Array, Array]:
        """Return the rows in use, and η of shape (..., K, rows)."""
        X = self._rows(xp, arrays, batch)
        eta = self._products(xp, X, z)
        if self.offset is None:
            return X, eta
        return X, eta + (arrays["offset"] if batch is None else arrays["offset"][batch.rows][..., None, :])


def _pull(X: Matrix | SparseBatch, slopes: np.ndarray) -> np.ndarray:
    """Sum the rows, weighted by `slopes` (..., K, rows)."""
    if isinstance(X, SparseBatch):
        return X.pull(slopes)
    if X.ndim == 2:
        return times(slopes, X)
    return slopes * X if X.shape[-2] == 1 else slopes @ X


@dataclass(frozen=True)
class Likelihood:
    """A likelihood is one value of the option `model`, with the function that builds its regression."""

    name: str
    # It takes X, y, the prior, the noise variance and the Gram form. X is a copy, which it may change.
    build: Callable[[Matrix, np.ndarray, Prior, float, type[Gram]], Regression]
    quadratic: bool = False  # whether the posterior is Gaussian, on which more of the bounds are proved
