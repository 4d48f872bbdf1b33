"""The objectives. A new one is a file here, with its reference estimators, and an entry below."""

from gradnoise.datasets.errors import unknown_name

from ..rule import Estimator
from .importance_weighted import IMPORTANCE_WEIGHTED
from .linear import ELBO, EXPECTED_ENERGY
from .objective import Objective

__all__ = ["ELBO", "OBJECTIVES", "Objective", "objective_of"]

OBJECTIVES = {each.name: each for each in (ELBO, EXPECTED_ENERGY, IMPORTANCE_WEIGHTED)}


def objective_of(estimator: Estimator) -> Objective:
    if estimator.objective_name not in OBJECTIVES:
        raise unknown_name("objective", estimator.objective_name, OBJECTIVES)
    return OBJECTIVES[estimator.objective_name]
