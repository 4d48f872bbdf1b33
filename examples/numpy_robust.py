"""Robust regression in NumPy, with a term for each row and the constants that the bounds need.

gradnoise measure examples/numpy_robust.py:robust
gradnoise measure examples/numpy_robust.py:robust --sampling uniform --batch-size 10
"""

import numpy as np

from gradnoise.estimators import Constants, Rows, from_numpy

rng = np.random.default_rng(0)
X = rng.normal(size=(100, 3))
y = X @ [1.0, -2.0, 0.5] + rng.standard_t(3, size=100)


def log_prior(z):
    return -z @ z / 2


def prior_gradient(z):
    return -z


def log_likelihood(z, X, y):
    """The pseudo-Huber loss, whose second derivative lies between 0 and 1."""
    return -np.hypot(1, X @ z - y)


def likelihood_gradient(z, X, y):
    residuals = X @ z - y
    return -(residuals / np.hypot(1, residuals))[:, None] * X


robust = from_numpy(
    log_prior,
    prior_gradient,
    d=3,
    rows=Rows((X, y), log_likelihood, likelihood_gradient),
    constants=Constants(smoothness=1 + np.linalg.norm(X, 2) ** 2, convexity=1),
)
