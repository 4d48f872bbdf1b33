"""The local bracket needs some integrals over the base, and this module chooses how they are found.

Each coordinate of g is projected on the affine functions of u, under the weight that the family
gives it. The projection's ESN is a floor, and a bound on what is left makes it a ceiling.
"""

from functools import lru_cache
from typing import Protocol

import numpy as np

from ..models.likelihoods.logistic import Logistic
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from .affine import OneRow
from .local_any_base import any_base_integrals
from .local_gaussian import GaussianIntegrals


class LocalIntegrals(Protocol):
    mean_error: float  # a ceiling on the length of the error in `mean`
    residuals: np.ndarray  # ρ: how far each row's slope is from its projection, under the dense weight

    @property
    def mean(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean is the pair of E g and E guᵀ."""

    @property
    def projected_esn(self) -> float: ...

    @property
    def one_row(self) -> OneRow: ...

    def widened(self, esn: float, side: int) -> float:
        """Move `esn` down (−1) or up (1) by more than the integrals' error can have moved it or the mean."""


def local_integrals(setup: Setup) -> LocalIntegrals | None:
    """Return the integrals for this setup, or None where they do not apply or are left out."""
    found = _integrals(setup)
    return None if isinstance(found, str) else found


def local_refusal(setup: Setup) -> str:
    """Say why a logistic regression has no local bracket. The answer is empty in every other case."""
    found = _integrals(setup)
    return found if isinstance(found, str) else ""


@lru_cache(maxsize=1)
def _integrals(setup: Setup) -> LocalIntegrals | str:
    if not isinstance(model := setup.model, Logistic) or model.matrix_free:
        return ""
    return GaussianIntegrals(setup, model) if setup.base is GAUSSIAN else any_base_integrals(setup, model)
