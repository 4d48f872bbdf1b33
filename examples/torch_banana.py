"""A plain PyTorch log density: a Gaussian bent along a parabola.

gradnoise measure examples/torch_banana.py:banana --at fit --estimator stl
"""

import torch

from gradnoise.estimators import from_torch


def log_density(z):
    straightened = torch.stack([z[0], z[1] - 0.5 * z[0] ** 2])
    return torch.distributions.Normal(0.0, 1.0).log_prob(straightened).sum()


banana = from_torch(log_density, d=2)
