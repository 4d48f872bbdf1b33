"""This is the model of in_numpyro.py, in Pyro."""

import houses
import pyro
import pyro.distributions as dist
import torch

county, floor, reading = map(torch.from_numpy, (houses.county, houses.floor, houses.reading))


def model():
    mu = pyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = pyro.sample("tau", dist.HalfNormal(1.0))
    beta = pyro.sample("beta", dist.Normal(0.0, 5.0))
    sigma = pyro.sample("sigma", dist.HalfNormal(1.0))
    with pyro.plate("counties", houses.COUNTIES):
        alpha = pyro.sample("alpha", dist.Normal(mu, tau))
    with pyro.plate("houses", houses.HOUSES):
        pyro.sample("reading", dist.Normal(alpha[..., county] + beta * floor, sigma), obs=reading)
