"""Price's theorem (1958): for a Gaussian q, the scale's gradient is the expected Hessian times C."""

from ..arrays import Array
from .rule import Draws, Estimator, SurrogateInputs, Terms


def terms(draws: Draws) -> Terms:
    return Terms(draws.gradient(draws.z), entropy=1.0, matrix=draws.times_scale(draws.hessian(draws.z)))


def surrogate(q: SurrogateInputs) -> Array:
    g, H = q.derivatives(q.xp.stop(q.sample()))
    return (q.m * g).sum() + q.expected_quadratic(H) - q.log_det()


PRICE = Estimator(
    "price", terms, ("entropy", "hessian", "gaussian"), surrogate, pathwise="energy and its Hessian"
)
