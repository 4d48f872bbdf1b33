"""Rows of data: the catalogue, files, synthetic sets and batches."""

from .dataset import Dataset
from .errors import InputError, InputWarning
from .generate import synthetic
from .loading import load

__all__ = ["Dataset", "InputError", "InputWarning", "load", "synthetic"]
