"""A Bayesian neural network in NumPyro, with 433 parameters or with a million.

gradnoise measure examples/neural_network.py:small --family diagonal --sampling uniform --batch-size 32
gradnoise measure examples/neural_network.py:large --family diagonal --draws 1000
"""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

random = np.random.default_rng(0)
X = random.standard_normal((128, 8))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.3 * random.standard_normal(len(X))


def layer(name, inputs, outputs):
    """Its weights are divided by the root of their inputs, so that one prior suits every width."""
    weights = numpyro.sample(f"{name}_weights", dist.Normal(0, 1).expand([inputs, outputs]).to_event(2))
    biases = numpyro.sample(f"{name}_biases", dist.Normal(0, 1).expand([outputs]).to_event(1))
    return lambda x: x @ weights / inputs**0.5 + biases


def network(width, batch_size=32):
    """Two hidden layers, which have width² + 11·width + 1 parameters with the output."""
    first, second, last = layer("first", 8, width), layer("second", width, width), layer("last", width, 1)
    with numpyro.plate("rows", len(X), subsample_size=batch_size) as rows:
        mean = last(jnp.tanh(second(jnp.tanh(first(jnp.asarray(X)[rows])))))[:, 0]
        numpyro.sample("y", dist.Normal(mean, 0.3), obs=jnp.asarray(y)[rows])


# A model with no arguments needs no wrapping, and costs nothing until it is named.
def small():
    network(16)


def large():
    network(995)
