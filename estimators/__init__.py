"""The mathematics, with no files and no printing. These names are for writing your own model or estimator."""

from .models.quadratic import Quadratic
from .rules.rule import Draws, Estimator, Terms

__all__ = ["Draws", "Estimator", "Quadratic", "Terms"]
