"""How the K particles of one estimate are drawn. Different estimates are always independent."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import scipy

from ..arrays import Array, Ops, Random, Shape
from ..backends.numpy import OPS
from .bases import GAUSSIAN, Base

Noise = Callable[[Ops, Random, Base, Shape], Array]  # draws u of shape (..., K, d)
SOBOL_DIMENSIONS = 21_201  # those for which SciPy has direction numbers
SOBOL_BITS = 30  # fits the 32-bit integers that JAX uses by default


def iid(xp: Ops, random: Random, base: Base, shape: Shape) -> Array:
    return base.draw(xp, random, shape)


def antithetic(xp: Ops, random: Random, base: Base, shape: Shape) -> Array:
    """Pairs at opposite quantiles: u and −u for a symmetric base."""
    half = (*shape[:-2], shape[-2] // 2, shape[-1])
    if base.skew == 0:
        u = base.draw(xp, random, half)
        return xp.concatenate([u, -u], -2)
    p = random.uniform(half)
    return base.from_uniform(xp, xp.concatenate([p, 1 - p], -2))


def sobol(xp: Ops, random: Random, base: Base, shape: Shape) -> Array:
    """Sobol points under a linear scramble and digital shift (Matoušek 1998), fresh for each estimate."""
    *count, particles, d = shape
    digits = _sobol_digits(particles, d)
    words = random.integers(2**SOBOL_BITS, (*count, len(digits) + 1, d))
    points = xp.broadcast_to(words[..., :1, :], shape)
    for place, digit in enumerate(digits, start=1):
        leading = 1 << (SOBOL_BITS - place)
        column = (words[..., place : place + 1, :] & (leading - 1)) | leading
        points = points ^ (xp.constant(digit) * column)
    # A uniform position inside the last digit's cell makes each point exactly uniform.
    within = random.uniform(shape)
    return base.from_uniform(xp, (xp.asarray(points, dtype=within.dtype) + within) / 2**SOBOL_BITS)


@lru_cache(maxsize=8)
def _sobol_digits(particles: int, d: int) -> list[np.ndarray]:
    """The binary digits, leading one first, of the first points of the plain sequence."""
    places = (particles - 1).bit_length()
    points = scipy.stats.qmc.Sobol(d, scramble=False).random_base2(places)[:particles]
    return [(points * 2**place).astype(np.int32) & 1 for place in range(1, places + 1)]


NOISES: dict[str, Noise] = {"iid": iid, "antithetic": antithetic, "sobol": sobol}


def replace_particle(noise: str, v: np.ndarray, particles: np.ndarray, new: np.ndarray) -> None:
    """Give one particle of each estimate in the Gaussian noise v (S, K, d) a `new` value, in place.

    Particles that depend on it move too, so that they have their usual law given the new value.
    """
    each = np.arange(len(v))
    if NOISES[noise] is antithetic:
        v[each, (particles + v.shape[1] // 2) % v.shape[1]] = -new
    elif NOISES[noise] is sobol:  # another digital shift takes the old point to the new one
        (cells, within), (new_cells, _) = _sobol_cells(v), _sobol_cells(new)
        cells ^= (cells[each, particles] ^ new_cells)[:, None]
        v[:] = GAUSSIAN.from_uniform(OPS, (cells + within) / 2**SOBOL_BITS)
    v[each, particles] = new


def _sobol_cells(v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the digits of these normal numbers' probabilities, and the fraction that is left."""
    within, cells = np.modf(np.minimum(scipy.special.ndtr(v), 1 - 2**-53) * 2**SOBOL_BITS)
    return cells.astype(np.int64), within
