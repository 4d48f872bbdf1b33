"""Base distributions: the law of each coordinate of u in z = m + Cu, with mean 0 and variance 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from gradnoise.datasets.errors import InputError, unknown_name

from ..arrays import Array, Ops, Random, Shape
from ..backends.numpy import OPS
from . import characteristic
from .characteristic import Characteristic

ROOT2, ROOT3 = math.sqrt(2), math.sqrt(3)
FARTHEST_NORMAL, TABLE_STEP = 37.0, 2**-8  # a normal tail's probability soon underflows beyond the first


@dataclass(frozen=True)
class Base:
    """One base. `log_density` and `slope` exist only where the support does not move with m and C."""

    name: str
    kurtosis: float
    quantile: Callable[[Ops, Array], Array]  # for p strictly between 0 and 1
    square_tail: Callable[[float], float]  # P(u² > t)
    entropy: float | None  # None: there is no density
    skew: float = 0.0
    log_density: Callable[[Ops, Array], Array] | None = None
    slope: Callable[[Ops, Array], Array] | None = None  # −d/du of the log density, derived by hand
    sampler: Callable[[Ops, Random, Shape], Array] | None = None  # a faster way than the quantile
    # u at the quantile of a standard normal, where that must hold further out than a probability can show
    at_normal: Callable[[np.ndarray], np.ndarray] | None = None
    finite_moments: float = math.inf  # only the moments below this order are finite
    characteristic: Characteristic | None = None  # without it, logistic regression has no local bracket

    @property
    def power_tails(self) -> bool:
        """Its tails fall only as a power, so e^u has no mean."""
        return self.finite_moments < math.inf

    @property
    def heavy_tails(self) -> bool:
        """It has no eighth moment, so a gradient's squared norm has no variance."""
        return self.finite_moments <= 8

    def from_normal(self, v: np.ndarray) -> np.ndarray:
        """Return the u that has the same quantile as each entry of a standard normal v."""
        return self.at_normal(v) if self.at_normal else self.from_uniform(OPS, special.ndtr(v))

    def from_uniform(self, xp: Ops, p: Array) -> Array:
        """The quantile, finite even at 0 and 1."""
        return self.quantile(xp, _interior(xp, p))

    def draw(self, xp: Ops, random: Random, shape: Shape) -> Array:
        if self.sampler:
            return self.sampler(xp, random, shape)
        return self.from_uniform(xp, random.uniform(shape))


def _interior(xp: Ops, p: Array) -> Array:
    edge = 2.0 ** -(xp.bits + 1)
    return xp.clip(p, edge, 1 - edge)


GAUSSIAN = Base(
    "gaussian",
    kurtosis=3.0,
    quantile=lambda xp, p: xp.ndtri(p),
    square_tail=lambda t: math.erfc(math.sqrt(t / 2)),
    entropy=math.log(2 * math.pi * math.e) / 2,
    log_density=lambda xp, u: -0.5 * u * u - math.log(2 * math.pi) / 2,
    slope=lambda xp, u: u,
    sampler=lambda xp, random, shape: random.normal(shape),
    at_normal=lambda v: v,
)
UNIFORM = Base(
    "uniform",
    kurtosis=1.8,
    quantile=lambda xp, p: (p - 0.5) * (2 * ROOT3),
    square_tail=lambda t: max(0.0, 1 - math.sqrt(t / 3)),
    entropy=math.log(2 * ROOT3),
    characteristic=characteristic.UNIFORM,
)
LAPLACE = Base(
    "laplace",
    kurtosis=6.0,
    quantile=lambda xp, p: xp.sign(0.5 - p) * xp.log(2 * xp.minimum(p, 1 - p)) / ROOT2,
    square_tail=lambda t: math.exp(-math.sqrt(2 * t)),
    entropy=1 + math.log(ROOT2),
    log_density=lambda xp, u: -ROOT2 * xp.abs(u) - math.log(ROOT2),
    slope=lambda xp, u: ROOT2 * xp.sign(u),
    at_normal=lambda v: -np.sign(v) * (special.log_ndtr(-np.abs(v)) + math.log(2)) / ROOT2,
    characteristic=characteristic.LAPLACE,
)
RADEMACHER = Base(
    "rademacher",
    kurtosis=1.0,
    quantile=lambda xp, p: xp.floor(2 * p) * 2 - 1,
    square_tail=lambda t: float(t < 1),
    entropy=None,
    characteristic=characteristic.RADEMACHER,
)
EXPONENTIAL = Base(
    "exponential",
    kurtosis=9.0,
    skew=2.0,
    quantile=lambda xp, p: -xp.log1p(-p) - 1,
    square_tail=lambda t: math.exp(-1 - math.sqrt(t)) + max(0.0, -math.expm1(math.sqrt(min(t, 1)) - 1)),
    entropy=1.0,
    at_normal=lambda v: -special.log_ndtr(-v) - 1,
    characteristic=characteristic.EXPONENTIAL,
)


@cache
def student_t(nu: float) -> Base:
    """Student's t with `nu` degrees of freedom, scaled to variance 1."""
    scale = math.sqrt((nu - 2) / nu)
    log_norm = float(special.betaln(nu / 2, 0.5)) + math.log(nu - 2) / 2
    reach = math.asinh(8.3)  # 8.3 is the normal quantile of the last probability that float64 can hold

    # JAX and PyTorch have no t quantile. Its arcsinh, as a function of the normal one's,
    # is smooth enough for a Chebyshev series to reach 1e-11.
    def warped(x: Array) -> Array:
        return -np.sign(x) * np.arcsinh(special.stdtrit(nu, special.ndtr(-np.sinh(reach * np.abs(x)))))

    series = np.polynomial.chebyshev.chebinterpolate(warped, 53).tolist()

    def quantile(xp: Ops, p: Array) -> Array:
        x = xp.arcsinh(xp.ndtri(p)) / reach
        twice, last, before = 2 * x, 0.0, 0.0
        for coefficient in series[:0:-1]:
            last, before = twice * last - before + coefficient, last
        return scale * xp.sinh(x * last - before)

    @cache
    def table() -> np.ndarray:
        """Between these values of arcsinh u, a straight line is right to a millionth."""
        tail = special.ndtr(-np.arange(0, FARTHEST_NORMAL + 2 * TABLE_STEP, TABLE_STEP))
        return np.arcsinh(np.sqrt(nu / special.betaincinv(nu / 2, 0.5, 2 * tail) - nu))

    def at_normal(v: np.ndarray) -> np.ndarray:
        place = np.minimum(np.abs(v), FARTHEST_NORMAL) / TABLE_STEP
        below = place.astype(int)
        low, high = table()[below], table()[below + 1]
        return np.copysign(scale * np.sinh(low + (place - below) * (high - low)), v)

    def sampler(xp: Ops, random: Random, shape: Shape) -> Array:
        p = _interior(xp, random.uniform((*shape, 2)))  # Bailey's polar method, which never rejects
        return xp.sqrt((nu - 2) * xp.expm1(-2 / nu * xp.log(p[..., 0]))) * xp.cos(math.pi * p[..., 1])

    return Base(
        f"student-t:{nu:g}",
        kurtosis=3 + 6 / (nu - 4),
        quantile=quantile,
        square_tail=lambda t: 2 * float(special.stdtr(nu, -math.sqrt(t) / scale)),
        entropy=(nu + 1) / 2 * float(special.digamma((nu + 1) / 2) - special.digamma(nu / 2)) + log_norm,
        log_density=lambda xp, u: -(nu + 1) / 2 * xp.log1p(u * u / (nu - 2)) - log_norm,
        slope=lambda xp, u: (nu + 1) * u / (nu - 2 + u * u),
        sampler=sampler,
        at_normal=at_normal,
        finite_moments=nu,
        characteristic=characteristic.student_t(nu),
    )


# Each is listed by its name. Student's t also takes any other degrees of freedom.
BASES = {base.name: base for base in (GAUSSIAN, UNIFORM, LAPLACE, student_t(10.0), RADEMACHER, EXPONENTIAL)}


def find_base(name: str) -> Base:
    if name in BASES:
        return BASES[name]
    kind, _, degrees = name.partition(":")
    if kind != "student-t":
        raise unknown_name("base", name, BASES)
    try:
        nu = float(degrees)
    except ValueError:
        nu = math.nan
    if not math.isfinite(nu):
        raise InputError(f"Base {name!r} needs a finite number of degrees of freedom, as in student-t:10.")
    if nu <= 4:
        raise InputError(
            f"Base {name!r} has no fourth moment, so the gradient's variance is infinite. "
            "Use more than 4 degrees of freedom."
        )
    return student_t(nu)
