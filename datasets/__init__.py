"""Rows of data: the catalogue, files, synthetic sets and batches."""

from .errors import InputError, InputWarning

__all__ = ["InputError", "InputWarning"]
