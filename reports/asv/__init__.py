"""This package turns a study into asv benchmarks, for gradnoise's own suite and for other projects."""
