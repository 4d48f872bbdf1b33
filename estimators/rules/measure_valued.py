"""The measure-valued estimator for a diagonal Gaussian (Mohamed et al. 2020), which takes no gradient of f.

Each derivative of q is the difference of two densities, so each coordinate's noise is replaced in turn:
by ±W for its mean, where W is Rayleigh, and by M and MU for its scale, where M is a Maxwell variate of
either sign and U is uniform. The length of a Gaussian vector of three entries is Maxwell, and its first
entry is that length times a uniform number. So u itself serves as MU, and a particle takes 3d + 1 energies.
"""

import math

from .rule import Draws, Estimator, Terms


def terms(draws: Draws) -> Terms:
    xp, u, s, spare = draws.xp, draws.u, draws.C, draws.spare
    assert spare is not None
    count, particles, d = u.shape
    rayleigh = xp.sqrt((spare * spare).sum(-1))[..., None]
    length = xp.sqrt(u * u + rayleigh * rayleigh)
    shifts = xp.stack([rayleigh - u, -rayleigh - u, xp.where(u < 0, -length, length) - u], -2)
    points = draws.z[:, :, None, None] + shifts[..., None] * xp.diag(s)
    f = draws.energy(points.reshape(count, -1, d)).reshape(count, particles, 3, d)
    in_m = (f[:, :, 0] - f[:, :, 1]) / (s * math.sqrt(2 * math.pi))
    in_s = (f[:, :, 2] - draws.energy(draws.z)[..., None]) / s
    return Terms(in_m, entropy=1.0, matrix=in_s.mean(1))


MEASURE_VALUED = Estimator(
    "measure-valued",
    terms,
    ("entropy", "gaussian", "diagonal"),
    spare_noise=2,
    energies_per_dimension=3,
    rival="score",
)
