"""Which estimator, particles, batch and backend to use: predicted from the variance, confirmed by a race."""
