"""Fitting q: the ELBO, its optimum, and stochastic routes to it."""
