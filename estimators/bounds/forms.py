"""How the estimators that have bounds differ from the energy's own gradient, (g, P∘guᵀ)."""

from typing import NamedTuple

import numpy as np

from ..arrays import squared
from ..setup import Setup
from .affine import affine_esn


class Form(NamedTuple):
    """Constants are left out, since they do not change a variance."""

    less_score: bool = False  # g − C⁻ᵀu stands for g
    less_expansion: bool = False  # g − ∇f(m) − ∇²f(m)Cu stands for g
    from_hessian: bool = False  # the part in C is P∘∇²f(z)C

    def affine_variance(self, setup: Setup, a: np.ndarray, B: np.ndarray) -> float:
        """The variance of one particle, where what stands for g is a + Bu."""
        if self.from_hessian:
            return squared(B)
        P = setup.family.pattern(len(a))
        return max(affine_esn(a, B, setup.base, P) - squared(a) - squared(P * B), 0.0)


PLAIN = Form()
FORMS = {  # by `Estimator.pathwise`
    "energy": PLAIN,
    "energy + log q": Form(less_score=True),
    "energy - expansion": Form(less_expansion=True),
    "energy and its Hessian": Form(from_hessian=True),
}


class Parts(NamedTuple):
    """What an estimator's variance is made of, for any batch and any number of particles."""

    full_batch: float  # one particle's variance on all the rows
    one_row: float = 0.0  # the variance that u causes with one row drawn, averaged over the rows
    data: float = 0.0  # the variance that the choice of one row causes, with u averaged out

    def variance(self, setup: Setup) -> float:
        share = setup.share
        noise = (1 - share) * self.full_batch + share * self.one_row
        return max(noise / setup.particles + share * self.data, 0.0)
