"""A very small library for variational inference. It knows nothing of gradnoise."""

PARTICLES = 4


def elbo_gradient(log_density_gradient, mean, scale, rng):
    """The reparameterization gradient of the ELBO, for a Gaussian with independent coordinates."""
    noise = rng.standard_normal((PARTICLES, len(mean)))
    slopes = log_density_gradient(mean + scale * noise)
    return slopes.mean(0), (slopes * noise).mean(0) + 1 / scale
