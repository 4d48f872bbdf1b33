"""L-BFGS works in coordinates that make the current q about standard, whatever the posterior's scale."""

from dataclasses import replace

import numpy as np

from ..backends.numpy import OPS
from ..variational.families.low_rank import LowRank
from ..variational.point import Point

# The least s in the low-rank family, as a share of its coordinate's conditional spread. A search begins with
# the higher floor, because an s that vanishes early tends to leave it at a poorer local optimum.
FIRST_FLOOR, LAST_FLOOR = 0.1, 1e-3


class Preconditioner:
    """A preconditioner maps the optimiser's vector x to a q, and x = 0 gives the `origin`.

    The vector holds a step in the location, a step in the scale, and a step in any `param` sites.
    The location moves along the `whitener`'s columns, or else along those of C. The `param` sites move in
    `parameter_units`. Only the low-rank family uses the `floor`.
    """

    def __init__(
        self, origin: Point, whitener: Point | None, parameter_units: np.ndarray, floor: float
    ) -> None:
        self.origin, self.whitener, self.parameter_units = origin, whitener or origin, parameter_units
        low_rank = isinstance(origin.family, LowRank)
        self.scale = _LowRankScale(origin, self.whitener, floor) if low_rank else _Scale(origin)
        self.starts = np.cumsum([self.whitener.width, self.scale.size])
        self.size = int(self.starts[-1]) + len(parameter_units)

    def point(self, x: np.ndarray) -> Point:
        (in_m, in_C, in_parameters), origin, along = np.split(x, self.starts), self.origin, self.whitener
        m = origin.m + along.family.apply(OPS, along.packed, in_m)
        moved = replace(origin, m=m, packed=self.scale.packed(in_C))
        if origin.parameters is None:
            return moved
        return replace(moved, parameters=origin.parameters + self.parameter_units * in_parameters)

    def gradient(
        self, x: np.ndarray, in_m: np.ndarray, in_C: np.ndarray, in_parameters: np.ndarray
    ) -> np.ndarray:
        """Return the gradient in x, from the gradient at `point(x)`."""
        along, step = self.whitener, np.split(x, self.starts)[1]
        parts = along.family.project(along.packed, in_m), self.scale.gradient(step, in_C)
        return np.concatenate([*parts, self.parameter_units * in_parameters])


class _Scale:
    """This takes steps in C, whose diagonal moves by its logarithm.

    A family that holds every covariance has the scale CT, for a T of the same pattern. In any other, each
    entry moves in units of its row's spread.
    """

    def __init__(self, origin: Point) -> None:
        self.family, self.C, d = origin.family, origin.packed, len(origin.m)
        self.free, self.on_diagonal = self.family.free(d), self.family.from_diagonal(OPS, np.ones(d)) > 0
        self.size = int(self.free.sum())
        spreads = origin.spreads.reshape(-1, *[1] * (self.C.ndim - 1))
        self.units = np.where(self.on_diagonal, self.C, spreads)

    def _step(self, x: np.ndarray) -> np.ndarray:
        T = np.zeros(self.free.shape)
        T[self.free] = x
        T[self.on_diagonal] = np.exp(T[self.on_diagonal])
        return T

    def packed(self, x: np.ndarray) -> np.ndarray:
        C, T = self.C, self._step(x)
        return C @ T if self.family.complete else np.where(self.on_diagonal, 0, C) + self.units * T

    def gradient(self, x: np.ndarray, in_C: np.ndarray) -> np.ndarray:
        G = self.C.T @ in_C if self.family.complete else self.units * in_C
        G[self.on_diagonal] *= self._step(x)[self.on_diagonal]
        return G[self.free]


class _LowRankScale:
    """This takes steps in C = [diag(s) F]. Each column of F moves as the location does.

    At the optimum F often explains some coordinates wholly, so that their s is 0, which a logarithm would
    never reach. So s = √(floor² + t²), and t moves in a straight line. The floor keeps the entropy, which
    divides by s, accurate. It costs the ELBO about the square of its share in nats, for each such coordinate.
    """

    def __init__(self, origin: Point, whitener: Point, floor: float) -> None:
        s, self.F, self.along = origin.packed[:, 0], origin.packed[:, 1:], whitener
        self.size = len(s) + whitener.width * self.F.shape[1]
        # The entropy's gradient in s is s times the diagonal of q's precision.
        self.units = np.sqrt(s / origin.family.entropy_gradient(OPS, origin.packed)[:, 0])
        self.floor = floor * self.units
        self.t = np.sqrt(np.maximum(s * s - self.floor**2, self.floor**2 / 100))  # t = 0 has no gradient

    def packed(self, x: np.ndarray) -> np.ndarray:
        d, along = len(self.t), self.along
        steps = along.family.apply(OPS, along.packed, x[d:].reshape(-1, along.width))
        return np.column_stack([np.hypot(self.floor, self.t + self.units * x[:d]), self.F + steps.T])

    def gradient(self, x: np.ndarray, in_C: np.ndarray) -> np.ndarray:
        t, along = self.t + self.units * x[: len(self.t)], self.along
        in_F = [along.family.project(along.packed, column) for column in in_C[:, 1:].T]
        return np.concatenate([in_C[:, 0] * self.units * t / np.hypot(self.floor, t), *in_F])
