"""These are the local bracket's integrals for logistic regression under a base that is not Gaussian."""

import math

import numpy as np

from gradnoise.datasets.errors import option

from ..arrays import row_dots, squared
from ..models.likelihoods.logistic import Logistic
from ..setup import Setup
from ..variational.bases import Base
from ..variational.characteristic import MOST_DEGREES_OF_FREEDOM
from .affine import OneRow, affine_esn, free_norms
from .fourier import ERROR, PANEL, Rule, choose_rule, integrate

MOST_ROWS = 20_000
MOST_WORK = 6 * 10**8  # nodes × dimensions × the cost of the base, over all the rows
_FEWEST_NODES = 32  # what choosing a row's rule is taken to cost


def any_base_integrals(setup: Setup, model: Logistic) -> "AnyBaseIntegrals | str":
    """Return the integrals, or the reason why they are left out."""
    left_out, base = "The local bracket and the exact mean gradient are left out", setup.base
    if base.characteristic is None:
        return (
            f"{left_out}, because they need the base's characteristic function. "
            f"Student's t has it for up to {MOST_DEGREES_OF_FREEDOM} degrees of freedom."
        )
    most_nodes = MOST_WORK // ((model.d + 8) * base.characteristic.cost + model.d**2 // 256)
    if model.n > (most := min(most_nodes // _FEWEST_NODES, MOST_ROWS)):
        return (
            f"{left_out}, because of their cost. With the {base.name} base in {model.d:,} dimensions they "
            f"are computed for up to {most:,} rows, and there are {model.n:,}."
        )
    rules = [
        choose_rule(base, model.predictor(setup.m, rows), model.X[rows] @ setup.C) for rows in model.chunks()
    ]
    if (nodes := PANEL * sum(rule.panels.sum() for rule in rules)) > most_nodes:
        cause = f"More rows and larger features need more nodes, so {option('standardize', True)} may help."
        if base.power_tails:
            cause = "Student's t needs many, and the more the fewer its degrees of freedom."
        return (
            f"{left_out}, because holding the error of their integrals to {ERROR:g} would take {nodes:.2g} "
            f"nodes, and the limit in {model.d:,} dimensions is {most_nodes:.2g}. {cause}"
        )
    return AnyBaseIntegrals(setup, model, rules)


def project(
    base: Base, P: np.ndarray, level: np.ndarray, slopes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row of P, find the a + bᵀu that has E[w·(a + bᵀu)] = level and E[w·(a + bᵀu)·u] = slopes.

    Under the weight w = 1 + Σ_j P_j u_j², only a skew keeps 1, u_1, …, u_d from being orthogonal.
    """
    weight = 1 + P.sum(1)
    norms, overlap = weight[:, None] + (base.kurtosis - 1) * P, base.skew * P
    a = (level - (overlap * slopes / norms).sum(1)) / (weight - (overlap**2 / norms).sum(1))
    return a, (slopes - overlap * a[:, None]) / norms


class AnyBaseIntegrals:
    """These are the `LocalIntegrals` of any base that has a characteristic function."""

    def __init__(self, setup: Setup, model: Logistic, rules: list[Rule]) -> None:
        base, n, d = setup.base, model.n, model.d
        P, prior = setup.family.pattern(d), model.prior.pull(setup.m, setup.C)
        a, B = (part / n for part in prior)  # each row's share
        chances = [setup.sampler.inverse_probabilities] if setup.sampler else []
        scales = np.array([np.ones(n), *chances])
        # A projection's error, in the norm of its weight w. Its Gram matrix has no eigenvalue below `least`.
        weights = np.arange(2, d + 2)
        least = np.maximum(weights - abs(base.skew) * np.sqrt(weights - 1), 1)
        drift = math.sqrt(2) * ERROR * float((weights / np.sqrt(least)).max())

        mean_a, mean_B = (part.copy() for part in prior)
        level, slopes = (
            np.zeros((len(scales), d)),
            np.zeros((len(scales), d, d)),
        )  # E w_i g_i and E w_i g_i u_j
        self.residuals, own, mean_square = np.empty((3, n))
        for rows, rule in zip(model.chunks(), rules, strict=True):
            X = model.X[rows]
            e = integrate(base, rule, X @ setup.C, P, X, scales[:, rows])
            mean_a += e.mean @ X
            mean_B += X.T @ e.first
            level += scales[:, rows] @ (X * (e.mean[:, None] + e.second @ P.T))
            slopes += e.tilted + (X * scales[:, rows, None]).mT @ e.first

            row_level, row_slopes = e.mean + e.second.sum(1), e.first + e.third
            row_a, row_b = project(base, np.ones((1, d)), row_level, row_slopes)
            explained = np.maximum(row_a * row_level + row_dots(row_b, row_slopes), 0)
            whole = e.square + e.square_second.sum(1) + (d + 1) * ERROR
            self.residuals[rows] = np.sqrt(whole - np.maximum(np.sqrt(explained) - drift, 0) ** 2)

            own[rows] = row_dots(X * X, e.square[:, None] + e.square_second @ P.T)
            A = a + e.mean[:, None] * X
            mean_square[rows] = row_dots(A, A) + free_norms(B, P, X, e.first)

        self.mean = mean_a, mean_B
        projected = project(base, P, level[0], slopes[0])
        self.projected_esn = affine_esn(prior[0] + projected[0], prior[1] + projected[1], base, P)
        lengths = np.linalg.norm(model.X, axis=1)
        self.mean_error, self._error = (
            math.sqrt(2) * ERROR * float(lengths.sum()),
            drift * float(lengths.sum()),
        )
        self.one_row, self._row_error = OneRow(0.0, 0.0), 0.0
        if chances:
            cross = a @ level[1] + np.vdot(B, slopes[1])
            esn = chances[0] @ (own + affine_esn(a, B, base, P)) + 2 * cross
            self.one_row = OneRow(float(esn), float(chances[0] @ mean_square))
            reach = lengths + math.sqrt(squared(a)) + math.sqrt(squared(B))
            self._row_error = 4 * (d + 3) * ERROR * float(chances[0] @ (lengths * reach))
            self._row_error += 2 * math.sqrt(self.one_row.mean_square) * self.mean_error
        # More particles divide the ESN's error, and leave that of the part due to the batch.
        self._row_error *= setup.share * setup.particles

    def widened(self, esn: float, side: int) -> float:
        esn = max(esn + side * self._row_error, 0.0)
        return max(math.sqrt(esn) + side * (self._error + 2 * self.mean_error), 0.0) ** 2
