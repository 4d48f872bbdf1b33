"""A robust regression that is written once, and runs on NumPy, JAX, PyTorch and torch.compile.

gradnoise backends examples/array_api.py:target --family diagonal
"""

import numpy as np
from array_api_compat import array_namespace

from gradnoise.estimators import from_array_api

random = np.random.default_rng(0)
X = random.normal(size=(500, 10))
y = X @ random.normal(size=10) + random.standard_t(4, 500)


def log_density(z, X, y):
    """The prior is a standard normal, and the errors are Student's t with 4 degrees of freedom."""
    xp = array_namespace(z)
    return -xp.sum(z**2) / 2 - 2.5 * xp.sum(xp.log1p((y - X @ z) ** 2 / 4))


def gradient(z, X, y):
    """Only NumPy needs this."""
    errors = y - X @ z
    return -z + 5 * (errors / (4 + errors**2)) @ X


target = from_array_api(log_density, 10, (X, y), gradient=gradient)
