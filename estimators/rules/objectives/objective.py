"""What an objective is: the function of q whose gradient an estimator estimates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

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
    # From f + log q at each particle, of shape (S, K), each estimate's loss. For −ELBO it is their mean.
    loss: Callable[[np.ndarray], np.ndarray] | None = None
