"""`Rows` is the linear algebra that the series bracket needs, and `FullRows` does it with d × d matrices."""

import hashlib
import math
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

import numpy as np

from ..arrays import row_dots, squared
from ..backends.numpy import OPS
from ..models.prior import Pull
from ..models.regression import Regression
from ..setup import Setup
from .affine import affine_rows
from .forms import Form
from .pair_sums import PairSums, pair_sums

# The sums over pairs are the same for every estimator, batch and number of particles at one point.
_known_sums: WeakKeyDictionary[Regression, dict[tuple[bytes, str, int], PairSums]] = WeakKeyDictionary()


class Affine(NamedTuple):
    """The affine part of the estimator's g is a + Bu + Σ_n x_n (level_n + slope_n·c_nᵀu)."""

    a: np.ndarray
    B: np.ndarray
    level: np.ndarray
    slope: np.ndarray


class Mean(NamedTuple):
    """This is the mean gradient of an affine part, once its rows are summed into one a + Bu."""

    a: np.ndarray
    free: np.ndarray  # P∘B, packed
    size: float  # at least the length of (a, B)


class ByRow(NamedTuple):
    """These are the moments of each row's own a + Bu, which has 1/N of the prior."""

    esn: np.ndarray
    mean_square: np.ndarray
    spread: np.ndarray  # ‖B‖²
    with_a: np.ndarray  # Σ_i a_i x_i T_i
    with_B: np.ndarray  # Σ_ij B_ij x_i T_i c_j


class Rows(Protocol):
    """Row n's predictor is μ_n + s_n·c_nᵀu, where c_n is a unit vector, or 0 if the predictor is fixed."""

    setup: Setup
    model: Regression
    mu: np.ndarray
    s: np.ndarray
    lengths: np.ndarray  # ‖x_n‖
    tilt: np.ndarray  # Σ_i x_ni² T_ni
    free_squares: np.ndarray  # Σ_i x_ni² p_i
    prior: Pull  # its a and B

    def score(self) -> np.ndarray:
        """Return C⁻ᵀ, in the form of the prior's B."""

    def mean(self, affine: Affine) -> Mean: ...

    def head(self, affine: Affine, form: Form, second: np.ndarray, third: np.ndarray) -> float:
        """Return the variance of the whole a + Bu, plus its Σ_n second_n·with_a_n + third_n·with_B_n."""

    def by_row(self, affine: Affine) -> ByRow: ...

    def pair_sums(self, b: np.ndarray) -> PairSums: ...


def remembered_sums(rows: Rows, b: np.ndarray) -> PairSums:
    digest = hashlib.sha256(b.tobytes() + rows.setup.packed.tobytes()).digest()
    known, key = _known_sums.setdefault(rows.model, {}), (digest, rows.setup.family.name, len(b))
    if key not in known:
        known[key] = rows.pair_sums(b)
    return known[key]


class FullRows:
    def __init__(self, setup: Setup, model: Regression) -> None:
        X = model.X
        self.setup, self.model, self.X, self.P = setup, model, X, setup.family.pattern(model.d)
        self.c = X @ setup.C
        self.mu, self.s = model.predictor(setup.m), np.linalg.norm(self.c, axis=1)
        self.c /= np.where(self.s > 0, self.s, 1)[:, None]
        self.tilted = X * ((self.c * self.c) @ self.P.T)
        self.lengths, self.tilt = np.linalg.norm(X, axis=1), row_dots(self.tilted, X)
        self.free_squares = np.einsum("ni,ni,i->n", X, X, self.P.sum(1))
        self.prior = model.prior.pull(setup.m, setup.C)

    def score(self) -> np.ndarray:
        return self.setup.family.inverse(self.setup.packed).T

    def _total(self, affine: Affine) -> tuple[np.ndarray, np.ndarray]:
        return affine.a + affine.level @ self.X, affine.B + self.X.T @ (affine.slope[:, None] * self.c)

    def mean(self, affine: Affine) -> Mean:
        a, B = self._total(affine)
        return Mean(a, self.setup.family.pack(OPS, B), math.sqrt(squared(a) + squared(B)))

    def head(self, affine: Affine, form: Form, second: np.ndarray, third: np.ndarray) -> float:
        a, B = self._total(affine)
        variance = form.affine_variance(self.setup, a, B)
        if form.from_hessian:
            return variance
        return variance + float(second @ (self.tilted @ a) + third @ row_dots(self.tilted @ B, self.c))

    def by_row(self, affine: Affine) -> ByRow:
        X, c, n = self.X, self.c, self.model.n
        A, B, W = affine.a / n + affine.level[:, None] * X, affine.B / n, affine.slope[:, None] * c
        esn, mean_square, spread = affine_rows(A, B, X, W, self.setup.base, self.P)
        with_B = row_dots(self.tilted @ B, c) + self.tilt * row_dots(W, c)
        return ByRow(esn, mean_square, spread, row_dots(self.tilted, A), with_B)

    def pair_sums(self, b: np.ndarray) -> PairSums:
        return pair_sums(self.X, self.c, b, self.setup.family)
