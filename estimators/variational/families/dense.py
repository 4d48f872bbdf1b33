"""Every entry of C is free, as in Domke (2019)."""

import numpy as np

from gradnoise.datasets.errors import option

from ...arrays import Array, Ops, dot_both_ways, dot_each, flatten
from ..bases import Base
from .family import Family
from .triangular import TRIANGULAR


class Dense(Family):
    name = "dense"
    complete = closed_form = True

    def pattern(self, d: int) -> np.ndarray:
        return np.ones((d, d))

    @property
    def factored(self) -> Family:
        return TRIANGULAR

    def refusal(self, base: Base, coordinates: str) -> str | None:
        if coordinates == "plain":
            return None
        return (
            f"{coordinates} coordinates describe a Cholesky factor. "
            f"Use {option('family', 'triangular')} or diagonal."
        )

    def pack(self, xp: Ops, matrices: Array) -> Array:
        return matrices

    def prefers_factors(self, particles: int, d: int) -> bool:
        return 2 * particles < d

    def outer_norm(self, xp: Ops, v: Array, u: Array) -> tuple[Array, Array]:
        if u.shape[1] == 1:
            lengths = dot_each(xp, u, u)
            return dot_each(xp, v, v) * lengths, lengths @ flatten(v * v)
        return dot_both_ways(xp, v, (u @ u.mT) @ v)

    def best_for(self, precision: np.ndarray) -> np.ndarray:
        return TRIANGULAR.best_for(precision)


DENSE = Dense()
