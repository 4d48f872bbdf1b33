"""A Pyro regression with an unknown noise scale. Its plate of observations can be subsampled.

gradnoise measure examples/pyro_regression.py:regression --sampling uniform --batch-size 10
"""

import pyro
import pyro.distributions as dist
import torch

from gradnoise.estimators import from_pyro

generator = torch.Generator().manual_seed(0)
X = torch.randn(100, 3, generator=generator)
y = X @ torch.tensor([1.0, -2.0, 0.5]) + 0.5 * torch.randn(100, generator=generator)


def model(X, y=None):
    weights = pyro.sample("weights", dist.Normal(0.0, 2.0).expand([X.shape[1]]).to_event(1))
    sigma = pyro.sample("sigma", dist.LogNormal(0.0, 1.0))
    with pyro.plate("data", len(X)):
        pyro.sample("y", dist.Normal(X @ weights, sigma), obs=y)


regression = from_pyro(model, (X, y), plate="data")
