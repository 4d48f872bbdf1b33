"""An SVI in NumPyro, trained as usual, and then measured as it is.

gradnoise measure examples/own_svi.py:target
gradnoise run examples/own_svi.toml --out out/svi
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO, TraceMeanField_ELBO
from numpyro.infer.autoguide import AutoMultivariateNormal, AutoNormal

from gradnoise.estimators import from_svi

random = np.random.default_rng(0)
X = random.normal(size=(30, 20))
y = random.random(30) < 1 / (1 + np.exp(-X[:, 0]))


def model(X, y=None):
    weights = numpyro.sample("weights", dist.Normal(0, 0.3).expand([X.shape[1]]).to_event())
    intercept = numpyro.sample("intercept", dist.Normal(0, 2))
    with numpyro.plate("rows", len(X)):
        numpyro.sample("y", dist.Bernoulli(logits=intercept + X @ weights), obs=y)


guide, adam = AutoNormal(model), numpyro.optim.Adam(0.02)
svi = SVI(model, guide, adam, Trace_ELBO())
result = svi.run(jax.random.key(0), 1000, X, y=y, progress_bar=False)

target = from_svi(svi, args=(X,), kwargs={"y": y}, params=result.params)

# For the study: another loss on the same guide at the same point, and another guide at its initial one.
mean_field = from_svi(SVI(model, guide, adam, TraceMeanField_ELBO()), (X,), {"y": y}, result.params)
full_rank = from_svi(SVI(model, AutoMultivariateNormal(model), adam, Trace_ELBO()), (X,), {"y": y})
