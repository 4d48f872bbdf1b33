"""Models whose gradients have heavy tails, and their true variances. Plain draws would put those too low."""

import itertools

import jax.numpy as jnp
import numpy as np

from gradnoise.estimators import Rows, from_jax
from gradnoise.estimators.models.evaluation import Evaluator

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
TWO_FUNNELS_POINT = np.array([0, 0.5, 0, 0, 0, 0]), np.diag([0.7, 0.85, 1, 1, 1, 1])
POISSON_POINT = np.full(6, 0.2), 0.5 * np.eye(6)


def integrated_variance(setup, scales, nodes=32):
    """Return the variance of `reparam` by Gauss-Hermite quadrature.

    Given the coordinates in `scales`, the gradient must be at most quadratic in the others. Four nodes for
    each of those are then exact.
    """
    d, C, pattern = setup.model.d, setup.C, setup.family.pattern(setup.model.d)
    rotation = np.linalg.qr(C[scales].T, mode="complete")[0]
    (t, chances), (rest, rest_chances) = _grid([nodes] * len(scales)), _grid([4] * (d - len(scales)))
    evaluate, esn, in_m, in_C = Evaluator(setup.model, min(len(rest), 4096)), 0.0, 0.0, 0.0
    for first, chance in zip(t, chances, strict=True):
        u = np.hstack([np.tile(first, (len(rest), 1)), rest]) @ rotation.T
        g, weights = evaluate(setup.point.sample(u))[1], chance * rest_chances
        esn += weights @ (g * g * (1 + (u * u) @ pattern.T)).sum(1)
        in_m, in_C = in_m + weights @ g, in_C + pattern * ((g.T * weights) @ u)
    return esn - (in_m**2).sum() - (in_C**2).sum()


def _grid(counts):
    nodes, weights = zip(*map(np.polynomial.hermite_e.hermegauss, counts), strict=True)
    chances = np.prod([*itertools.product(*weights)], axis=1)
    return np.array([*itertools.product(*nodes)]), chances / chances.sum()


def schools_with(extra):
    """Return non-centred eight schools, followed by so many independent standard normal coordinates."""

    def schools(z):
        misses = (EFFECTS - z[0] - jnp.exp(z[1]) * z[2:10]) / ERRORS
        tau_prior = z[1] - jnp.log1p(jnp.exp(2 * z[1]) / 25)
        return tau_prior - (z[0] ** 2 / 25 + z[2:] @ z[2:] + misses @ misses) / 2

    return from_jax(schools, 10 + extra)


def rotated_schools_point(extra):
    """Return a q near that model's fit, whose C is dense because u is rotated."""
    m = np.concatenate([[4.5, 0.8, 0.3, 0.1, -0.1, 0.05, -0.15, -0.05, 0.3, 0.05], np.zeros(extra)])
    sd = np.concatenate([[3.2, 0.75], np.full(8, 0.95), np.ones(extra)])
    return m, sd[:, None] * np.linalg.qr(np.random.default_rng(0).normal(size=(len(m), len(m))))[0]


def with_more_coordinates(setup, extra):
    """Return the variance of the dense family when `extra` standard normal coordinates are fitted exactly.

    Each of them adds a column to the other rows of the gradient in C, and has a row of its own.
    """
    whole = integrated_variance(setup, [1])
    t, chances = _grid([3, 32, *[3] * 8])
    g = Evaluator(setup.model, 4096)(setup.point.m + setup.point.spreads * t)[1]
    return whole + extra * (chances @ (g * g).sum(1)) + extra * (setup.model.d + extra + 2)


def two_funnels():
    """Return a funnel with two log scales, z[0] and z[1], each of which governs two coordinates."""

    def two_funnels(z):
        log_sd = jnp.repeat(z[:2], 2)
        return -(z[:2] @ z[:2]) / 2 - (log_sd + (z[2:] * jnp.exp(-log_sd)) ** 2 / 2).sum()

    return from_jax(two_funnels, 6)


def uneven_rows():
    """Return the features and targets of 50,000 rows. Rows 17 and 4,022 have 400 times the usual gradient."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(50_000, 3)), random.normal(size=50_000)
    y[[17, 4022]] = 400, -400
    return X, y


def own_regression(X, y):
    """Return the built-in linear regression as a user would write it, so that it has no proved floor."""
    rows = Rows((X, y), lambda z, X, y: -((y - X @ z) ** 2) / 2)
    return from_jax(lambda z: -z @ z / 2, X.shape[1], rows=rows)


def counts():
    """Return the features and targets of a Poisson regression."""
    random = np.random.default_rng(1)
    X = random.normal(size=(200, 5))
    return X, random.poisson(np.exp(X @ np.full(5, 0.3)))
