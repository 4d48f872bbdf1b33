"""What the harness needs from a rival implementation of logistic regression's ELBO gradient."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gradnoise.estimators.arrays import Array


@dataclass(frozen=True)
class LogisticProblem:
    """The size of the problem that a peer is given.

    Rows with label 1 are stored negated, so every label is 0. The peers still get the labels as data.
    """

    n: int
    d: int
    prior_scale: float
    particles: int
    batch_size: int | None  # drawn uniformly; None for the full batch


@dataclass(frozen=True)
class Peer:
    name: str
    gradient: Callable[..., tuple[Array, Array]]  # (random, m, scale, data) -> gradients in m and scale
    block: Callable[..., Any]  # (size, random, m, scale, data) -> the same for `size` independent estimates
    pack: Callable[[np.ndarray], np.ndarray] = np.asarray  # C -> its own parameters, `scale`
    to_plain: Callable[[np.ndarray], np.ndarray] | None = None  # C -> factors that give the gradient in C
    entries: Callable[[np.ndarray], np.ndarray] = np.asarray  # a matrix, in the order of `scale`
