"""Timing: the one sampler of times, and the one check of what a timed function computes."""
