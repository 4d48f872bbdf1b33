"""Each county has its own intercept. The other files here state the same posterior in other libraries."""

import numpyro
import numpyro.distributions as dist
from houses import COUNTIES, HOUSES, county, floor, reading


def model():
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfNormal(1))
    beta = numpyro.sample("beta", dist.Normal(0, 5))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    with numpyro.plate("counties", COUNTIES):
        alpha = numpyro.sample("alpha", dist.Normal(mu, tau))
    with numpyro.plate("houses", HOUSES):
        numpyro.sample("reading", dist.Normal(alpha[county] + beta * floor, sigma), obs=reading)
