"""The coordinates that other libraries optimise in place of plain C, and the gradient in them.

`log` is BlackJAX's: the logarithm of C's diagonal. `softplus` is NumPyro's and Pyro's:
C = diag(softplus(r))·L, where L has ones on its diagonal. The new diagonal coordinate takes the diagonal's
place.
"""

import numpy as np

from ..arrays import Array, Ops
from ..backends.numpy import OPS
from .families import Family

COORDINATES = ("plain", "log", "softplus")


def convert(xp: Ops, family: Family, coordinates: str, C: Array, G: Array) -> Array:
    """The gradient G in plain C, packed with any leading axes, in `coordinates`."""
    if coordinates == "plain":
        return G
    if C.ndim == 1:
        return G * (C if coordinates == "log" else -xp.expm1(-C))
    s = family.diagonal(xp, C)
    eye = family.from_diagonal(xp, xp.ones_like(s))
    if coordinates == "log":
        return G * (1 - eye + family.from_diagonal(xp, s))
    along_r = (G * C).sum(-1) * (-xp.expm1(-s) / s)
    return G * (s[:, None] * (1 - eye)) + along_r[..., None] * eye


def to_scale(xp: Ops, family: Family, coordinates: str, R: Array, eye: Array, off: Array) -> Array:
    """C, packed, from the parameters that are optimised. `eye` and `off` mark the diagonal and the rest."""
    if coordinates == "plain":
        return R
    r = family.diagonal(xp, R)
    s = xp.exp(r) if coordinates == "log" else xp.softplus(r)
    if R.ndim == 1:
        return s
    return R * off + eye * s[:, None] if coordinates == "log" else s[:, None] * (R * off + eye)


def from_scale(family: Family, coordinates: str, C: np.ndarray) -> np.ndarray:
    if coordinates == "plain":
        return C
    s = family.diagonal(OPS, C)
    r = np.log(s) if coordinates == "log" else s + np.log(-np.expm1(-s))
    if C.ndim == 1:
        return r
    off = 1 - family.from_diagonal(OPS, np.ones_like(s))
    return off * (C if coordinates == "log" else C / s[:, None]) + family.from_diagonal(OPS, r)
