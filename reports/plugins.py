"""Users' own models and estimators, as objects or as `file.py:name`."""

from typing import Any

from gradnoise.datasets.errors import unknown_name
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.estimators.rules.rule import Estimator


def find_model(source: Any) -> Model | None:
    """The model that `source` is or names. None if it is data."""
    return source if isinstance(source, Model) else None


def find_estimator(source: Any) -> Estimator:
    if isinstance(source, Estimator):
        return source
    if source not in ESTIMATORS:
        raise unknown_name("estimator", source, ESTIMATORS)
    return ESTIMATORS[source]
