"""For C = [diag(s) F], the series bracket's linear algebra needs no d × d matrix, and X may stay sparse.

Each c_n is an `own` part, which has the pattern of x_n, and R `shared` numbers. The diagonal family has
R = 0. Of a matrix B only the prior's part is held, as a packed d × (1 + R) array. The rows' part is never
formed: its norm is a sum over pairs of rows.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..arrays import row_dots, squared
from ..models.regression import Regression
from ..models.sparse_rows import Matrix, dense, row_squares, scaled
from ..setup import Setup
from .forms import Form
from .pair_sums import PairSums, Tile, masked_sums, tiles
from .series_rows import Affine, ByRow, Mean


class MatrixFreeRows:
    """These are the `Rows` of a matrix-free regression, in the diagonal or the low-rank family."""

    def __init__(self, setup: Setup, model: Regression) -> None:
        self.setup, self.model, self.X = setup, model, model.X
        X, C = model.X, setup.packed.reshape(model.d, -1)
        self.free = C.shape[1]  # p_i, which is the same in every row of C
        self.mu, self.s = model.predictor(setup.m), model.spreads(setup.point)
        units = 1 / np.where(self.s > 0, self.s, 1)
        self.own, self.shared = scaled(scaled(X, columns=C[:, 0]), units), units[:, None] * (X @ C[:, 1:])
        self.paired = X * self.own
        self.tilted = self.paired * self.own + scaled(X, row_dots(self.shared, self.shared))
        self.squares, self.tilt = row_squares(X), (self.tilted * X).sum(1)
        self.lengths, self.free_squares = np.sqrt(self.squares), self.free * self.squares
        self.prior = model.prior.pull(setup.m, C)

    def score(self) -> np.ndarray:
        """Return C⁻ᵀ, which fits the packed form in the diagonal family alone."""
        return 1 / self.setup.packed[:, None]

    def _through(self, Y: Matrix, B: np.ndarray) -> np.ndarray:
        """Return y_nᵀB c_n for each row."""
        return (Y * self.own) @ B[:, 0] + row_dots(Y @ B[:, 1:], self.shared)

    def _total(self, affine: Affine) -> tuple[np.ndarray, np.ndarray]:
        """Sum the affine part over the rows, and return its a and the free entries of its B."""
        rows = np.column_stack([affine.slope @ self.paired, self.X.T @ (affine.slope[:, None] * self.shared)])
        return affine.a + affine.level @ self.X, affine.B + rows

    def mean(self, affine: Affine) -> Mean:
        a, free = self._total(affine)
        size = math.sqrt(squared(a) + squared(affine.B)) + float(self.lengths @ np.abs(affine.slope))
        return Mean(a, free.reshape(self.setup.packed.shape), size)

    def head(self, affine: Affine, form: Form, second: np.ndarray, third: np.ndarray) -> float:
        (a, free), slope, base = self._total(affine), affine.slope, self.setup.base
        square, with_B = squared(affine.B) + 2 * np.vdot(affine.B, free - affine.B), 0.0
        for rows, (G, T, R) in self._strips((self.X, self.X), (self.tilted, self.X)):
            square += slope[rows] @ (G * R) @ slope
            with_B += third[rows] @ (T * R) @ slope
        square = max(float(square), squared(free))  # rounding may leave a little less
        if form.from_hessian:
            return square
        variance = self.free * squared(a) + (1 + self.free) * square + (base.kurtosis - 2) * squared(free)
        variance += 2 * base.skew * a @ free.sum(1)
        with_B += third @ self._through(self.tilted, affine.B)
        return max(float(variance), 0.0) + float(second @ (self.tilted @ a) + with_B)

    def by_row(self, affine: Affine) -> ByRow:
        X, base, (_, _, level, slope) = self.X, self.setup.base, affine
        a, B = affine.a / self.model.n, affine.B / self.model.n
        location = squared(a) + level * (2 * (X @ a) + level * self.squares)
        common = squared(B) + 2 * slope * self._through(X, B)
        spread, free = common + slope**2 * self.squares, common + slope**2 * self.tilt
        esn = (1 + self.free) * (location + spread) + (base.kurtosis - 1) * free
        if base.skew:
            sums, shared = B.sum(1), self.shared.sum(1)
            rows = (
                self.paired @ a
                + shared * (X @ a)
                + level * ((self.paired * X).sum(1) + shared * self.squares)
            )
            esn += 2 * base.skew * (a @ sums + level * (X @ sums) + slope * rows)
        with_a, with_B = (
            self.tilted @ a + level * self.tilt,
            self._through(self.tilted, B) + slope * self.tilt,
        )
        return ByRow(esn, location + free, spread, with_a, with_B)

    def pair_sums(self, b: np.ndarray) -> PairSums:
        X, tilted, paired = self.X, self.tilted, self.paired

        def strips() -> Iterator[Callable[[slice], Tile]]:
            for left, strip in self._strips((X, X), (tilted, X), (X, tilted), (paired, paired)):

                def tile(right: slice, left: slice = left, strip: list[np.ndarray] = strip) -> Tile:
                    G, T, mirrored, own, R = (part[:, right] for part in strip)
                    free = own + G * (self.shared[left] @ self.shared[right].T)
                    return np.stack([G * R, self.free * G * R, T * R, mirrored * R, free]), R.copy()

                yield tile

        return masked_sums(strips(), b)

    def _strips(self, *pairs: tuple[Matrix, Matrix]) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """For each tile of rows, yield each pair's product with all the rows, and last that of the c_n."""
        pairs = (*pairs, (self.own, self.own))
        # A sparse product converts its right side to CSR, which should be done just once.
        rights = [right.T.tocsr() if self.model.sparse else right.T for _, right in pairs]
        for rows in tiles(self.model.n):
            strip = [dense(left[rows] @ right) for (left, _), right in zip(pairs, rights, strict=True)]
            strip[-1] += self.shared[rows] @ self.shared.T
            yield rows, strip
