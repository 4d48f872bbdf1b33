"""What an objective is: the function of q whose gradient an estimator estimates."""

from dataclasses import dataclass

from ..rule import Estimator


@dataclass(frozen=True)
class Objective:
    name: str
    title: str  # as a sentence names it
    # Estimators that are unbiased for it by their derivation. Each can stand in for its true gradient.
    references: tuple[Estimator, ...]
    # Whether it is the mean of the energy, with or without the entropy. Only then is its gradient the same
    # for any number of particles, however they are drawn, and on a batch of rows.
    linear: bool = False
