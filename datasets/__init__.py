"""Regression data from the catalogue, from files, from objects in memory, or made from a seed."""

from .dataset import Dataset
from .errors import InputError, InputWarning
from .generate import synthetic
from .loading import load

__all__ = ["Dataset", "InputError", "InputWarning", "load", "synthetic"]
