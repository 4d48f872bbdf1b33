"""The second-order expansion of the energy at m as a control variate (Miller et al. 2017)."""

from ..arrays import Array, times
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    H = draws.hessian(draws.location)
    linear = times(draws.step, H[0]) if len(H) == 1 else draws.step @ H
    g = draws.gradient(draws.z) - linear
    return Terms(g, g - draws.gradient(draws.location), entropy=1.0, matrix=draws.times_scale(H))


def surrogate(q: SurrogateInputs) -> Array:
    anchor, z = q.xp.stop(q.m), q.sample()
    g, H = q.derivatives(anchor[None])
    v = z - anchor
    expansion = (v * (g + 0.5 * (v @ H))).sum(-1)
    expected = ((q.m - anchor) * g).sum() + q.expected_quadratic(H)
    return q.mean_energy(z) - expansion.mean() + expected - q.log_det()


TAYLOR = Estimator(
    "taylor",
    terms,
    ("entropy", "hessian"),
    surrogate,
    pathwise="energy - expansion",
    hessian_at_location=True,
)
