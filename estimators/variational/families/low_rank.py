"""The low-rank family (Ong et al. 2018) has C = [diag(s) F], so that the covariance is diag(s²) + FFᵀ.

C is packed as the d × (1 + R) matrix [s F]. With W = F/s and the R × R matrix K = I + WᵀW, Woodbury's
identity keeps everything O(dR²).
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from gradnoise.datasets.errors import InputError, option

from ...arrays import Array, Ops, times
from ...backends.numpy import OPS
from ...memory_budget import BUDGET, OPTIONAL_AND_SLOW
from ..bases import GAUSSIAN, Base
from .family import Family, OuterProducts


@dataclass(frozen=True)
class LowRank(Family):
    rank: int
    name: str = "low-rank:R"
    matrix_share = OPTIONAL_AND_SLOW
    guide = "AutoLowRankMultivariateNormal"

    @property
    def guide_options(self) -> dict[str, int]:
        return {"rank": self.rank}

    def with_parameter(self, text: str) -> Family:
        if not text.isdecimal() or int(text) < 1:
            raise InputError("The low-rank family needs a whole number for its rank, as in low-rank:4.")
        return LowRank(int(text), f"low-rank:{int(text)}")

    def pattern(self, d: int) -> np.ndarray:
        return np.hstack([np.eye(d), np.ones((d, self.rank))])

    def refusal(self, base: Base, coordinates: str) -> str | None:
        if base is GAUSSIAN:
            return None
        return (
            f"In the low-rank family z is a sum of two noises, which has no known density on the {base.name} "
            f"base. Use {option('base', 'gaussian')}."
        )

    def dimension_refusal(self, d: int) -> str | None:
        if self.rank > d:
            return (
                f"The rank of {self.name} is more than the model's {d} dimensions. Use a rank of {d} or less."
            )
        if self.rank > (most := BUDGET // d):
            return (
                f"The limit on dimensions × rank is {BUDGET:,}, and {self.name} in {d:,} "
                f"dimensions is past it. Use a rank of {most:,} or less."
            )
        return None

    def width(self, d: int) -> int:
        return d + self.rank

    def free(self, d: int) -> np.ndarray:
        return np.ones((d, 1 + self.rank), bool)

    def pack(self, xp: Ops, matrices: Array) -> Array:
        d = matrices.shape[-2]
        return _joined(xp, xp.einsum("...ii->...i", matrices[..., :d]), matrices[..., d:])

    def unpack(self, xp: Ops, C: Array) -> Array:
        return xp.concatenate([xp.diag(C[:, 0]), C[:, 1:]], -1)

    def restrict(self, xp: Ops, packed: Array) -> Array:
        return packed

    def diagonal(self, xp: Ops, C: Array) -> Array:
        return C[:, 0]

    def from_diagonal(self, xp: Ops, s: Array) -> Array:
        return s[:, None] * xp.constant(np.arange(1 + self.rank) == 0)

    def arrays(self, C: np.ndarray) -> dict[str, np.ndarray]:
        return {"s": C[:, 0], "F": C[:, 1:]}

    def from_arrays(self, d: int, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
        if "C" in arrays and arrays["C"].shape == (d, self.width(d)):
            return super().from_arrays(d, arrays)
        wanted = {"m": (d,), "s": (d,), "F": (d, self.rank)}
        if any(name not in arrays or arrays[name].shape != shape for name, shape in wanted.items()):
            given = ", ".join(f"{name} of shape {array.shape}" for name, array in arrays.items())
            raise InputError(
                f"A point of the {self.name} family has the covariance diag(s²) + FFᵀ. In {d} dimensions it "
                f"needs m and s of shape ({d},), and F of shape {wanted['F']}. This one has {given}."
            )
        return _joined(OPS, arrays["s"], arrays["F"])

    def apply(self, xp: Ops, C: Array, u: Array) -> Array:
        d = len(C)
        return u[..., :d] * C[:, 0] + times(u[..., d:], C[:, 1:].T)

    def project(self, C: np.ndarray, v: np.ndarray) -> np.ndarray:
        return np.concatenate([v * C[:, 0], v @ C[:, 1:]], -1)

    def multiply(
        self, xp: Ops, C: Array, product: Callable[[Array], Array], diagonal: Callable[[], Array]
    ) -> Array:
        return _joined(xp, diagonal() * C[:, 0], product(C[:, 1:]))

    def spreads_along(self, X: np.ndarray, C: np.ndarray) -> np.ndarray:
        return np.hypot(np.linalg.norm(X * C[:, 0], axis=1), np.linalg.norm(X @ C[:, 1:], axis=1))

    def outer(self, xp: Ops, v: Array, u: Array) -> Array:
        d = v.shape[-1]
        return _joined(xp, (v * u[..., :d]).sum(-2), v.mT @ u[..., d:])

    def outer_products(self, v: np.ndarray, u: np.ndarray) -> OuterProducts:
        d = v.shape[1]
        own = v * u[:, :d]
        return lambda V, U: own @ (V * U[:, :d]).T + (v @ V.T) * (u[:, d:] @ U[:, d:].T)

    def _capacitance(self, xp: Ops, C: Array) -> tuple[Array, Array]:
        """Return W = F/s and the capacitance matrix K = I + WᵀW."""
        W = C[:, 1:] / C[:, :1]
        return W, W.T @ W + xp.diag(xp.ones_like(W[0]))

    def solve(self, xp: Ops, C: Array, v: Array, transpose: bool = False) -> Array:
        if transpose:
            return self.seen(xp, C, v)[..., : len(C)] / C[:, 0]
        return self.seen(xp, C, xp.concatenate([v / C[:, 0], xp.zeros_like(v[..., : self.rank])], -1))

    def inverse(self, C: np.ndarray) -> np.ndarray:
        return self.solve(OPS, C, np.eye(len(C))).T

    def seen(self, xp: Ops, C: Array, u: Array) -> Array:
        """It takes out u's part in C's null space. K⁻¹ would lose twice the digits where some s is tiny."""
        W = C[:, 1:] / C[:, :1]
        unseen = xp.linalg.qr(xp.concatenate([-W, xp.diag(xp.ones_like(W[0]))]))[0]
        return u - times(times(u, unseen), unseen.T)

    def log_det(self, xp: Ops, C: Array) -> Array:
        return xp.log(xp.abs(C[:, 0])).sum() + 0.5 * xp.linalg.slogdet(self._capacitance(xp, C)[1])[1]

    def log_density(self, xp: Ops, base: Base, C: Array, seen: Array) -> Array:
        return super().log_density(xp, base, C, seen) + self.rank * math.log(2 * math.pi) / 2

    def entropy_gradient(self, xp: Ops, C: Array) -> Array:
        W, K = self._capacitance(xp, C)
        solved = W @ xp.linalg.inv(K)
        return _joined(xp, 1 - xp.row_dots(solved, W), solved) / C[:, :1]

    def singularity(self, C: np.ndarray) -> str | None:
        if C[:, 0].all():
            return None
        return "An entry of s is zero, and q's entropy is computed by dividing by s. Give an s with no zeros."

    def best_for(self, precision: np.ndarray) -> np.ndarray:
        """Take mean-field's s, and the best F for it, which widens the directions that are too narrow."""
        s = np.diag(precision) ** -0.5
        spectrum, basis = np.linalg.eigh(s[:, None] * precision * s)
        widths = np.sqrt(np.maximum(1 / np.maximum(spectrum[: self.rank], 1e-12) - 1, 0))
        return _joined(OPS, s, s[:, None] * basis[:, : self.rank] * widths)

    def off_saddle(self, C: np.ndarray) -> np.ndarray:
        """A column of F that is zero has no gradient."""
        nudge = 0.3 / math.sqrt(len(C)) * C[:, :1] * np.random.default_rng(0).standard_normal(C.shape)
        return np.where(C.any(0), C, nudge)


def _joined(xp: Ops, s: Array, F: Array) -> Array:
    return xp.concatenate([s[..., None], F], -1)


LOW_RANK = LowRank(1)
