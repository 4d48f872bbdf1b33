"""Importance sampling for heavy tails: the rare inputs are drawn on purpose, and weighted down.

The estimator is never changed. Only the noise and the batches that the profiler hands to it are.
"""
