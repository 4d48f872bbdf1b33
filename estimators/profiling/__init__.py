"""Profiling: many gradients are drawn from a source, and reduced to their moments."""
