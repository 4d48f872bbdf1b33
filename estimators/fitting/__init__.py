"""This package fits q: it evaluates the ELBO, finds its optimum, and trains with noisy gradients."""
