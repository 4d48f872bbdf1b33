"""This is the model of in_numpyro.py, in PyMC."""

import pymc as pm
from houses import COUNTIES, county, floor, reading

with pm.Model(coords={"county": [f"county {i + 1}" for i in range(COUNTIES)]}) as model:
    mu = pm.Normal("mu", 0, 5)
    tau = pm.HalfNormal("tau", 1)
    alpha = pm.Normal("alpha", mu, tau, dims="county")
    beta = pm.Normal("beta", 0, 5)
    sigma = pm.HalfNormal("sigma", 1)
    pm.Normal("reading", alpha[county] + beta * floor, sigma, observed=reading)
