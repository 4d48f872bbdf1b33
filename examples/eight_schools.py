"""Eight schools (Rubin 1981) in NumPyro: one posterior in two parameterizations.

gradnoise measure examples/eight_schools.py:centred --at fit
gradnoise measure examples/eight_schools.py:non_centred --at fit
"""

import numpy as np
import numpyro
import numpyro.distributions as dist

from gradnoise.estimators import from_numpyro

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def centred_model(sigma, y=None):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", len(sigma)):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def non_centred_model(sigma, y=None):
    mu = numpyro.sample("mu", dist.Normal(0, 5))
    tau = numpyro.sample("tau", dist.HalfCauchy(5))
    with numpyro.plate("schools", len(sigma)):
        eta = numpyro.sample("eta", dist.Normal(0, 1))
        numpyro.sample("y", dist.Normal(mu + tau * eta, sigma), obs=y)


centred = from_numpyro(centred_model, (ERRORS,), {"y": EFFECTS})
non_centred = from_numpyro(non_centred_model, (ERRORS,), {"y": EFFECTS})
