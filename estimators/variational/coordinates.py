"""Gradients in the coordinates that other libraries optimise, from the gradient G in plain C.

`log` is BlackJAX's: the logarithm of C's diagonal. `softplus` is NumPyro's and Pyro's:
C = diag(softplus(r))·L with L unit lower triangular. The new diagonal coordinate takes the diagonal's place.
"""

from ..arrays import Array, Ops

COORDINATES = ("plain", "log", "softplus")


def convert(xp: Ops, coordinates: str, C: Array, G: Array) -> Array:
    """G, packed like C with any leading axes, in `coordinates`."""
    if coordinates == "plain":
        return G
    if C.ndim == 1:
        return G * (C if coordinates == "log" else -xp.expm1(-C))
    s = xp.diagonal(C)
    eye = xp.diag(xp.ones_like(s))
    if coordinates == "log":
        return G * (1 - eye + xp.diag(s))
    along_r = (G * C).sum(-1) * (-xp.expm1(-s) / s)
    return G * (s[:, None] * (1 - eye)) + along_r[..., None] * eye
