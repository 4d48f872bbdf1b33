"""Targets, each given by its energy f(z) = −log p(z, data)."""
