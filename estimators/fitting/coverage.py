"""Does q cover the posterior? Pareto k̂ is the tail's shape in the ratios p/q (Yao et al. 2018)."""

import math
import time
from typing import NamedTuple

import numpy as np

from ..backends.numpy import OPS, NumpyRandom
from ..memory_budget import matrix_fits
from ..models.evaluation import Evaluator, block_for
from ..models.model import Model
from ..profiling.tails import tail_size
from ..variational.bases import Base
from ..variational.point import Point

POOR = 0.7  # above this k̂, q does not cover the posterior
FEWEST_DRAWS, MOST_DRAWS = 2**12, 2**16
FEWEST_IN_MANY_DIMENSIONS = 2**10
_WORK = 2**26  # numbers, which sets the draws between those two
_PIECE = 2**20  # numbers drawn at a time


class Coverage(NamedTuple):
    """This holds the estimate of Pareto k̂ for one q, with its standard error."""

    pareto_k: float | None
    se: float | None = None
    note: str = ""  # why there is no k̂, or why it was not estimated

    @property
    def verdict(self) -> str:
        """The verdict is "poor", "adequate" or "unclear".

        It is unclear if k̂ is within a standard error of the limit, or if there is no k̂.
        """
        if self.pareto_k is None or abs(self.pareto_k - POOR) < (self.se or 0.0):
            return "unclear"
        return "poor" if self.pareto_k > POOR else "adequate"


def coverage(model: Model, base: Base, point: Point, seed: int = 0, deadline: float = math.inf) -> Coverage:
    """Estimate k̂. Once `time.perf_counter` has passed the `deadline`, the fewest draws have to do."""
    if base.log_density is None:
        return Coverage(
            None, note=f"The {base.name} base gives some values of z no density, so k̂ is undefined."
        )
    fewest = FEWEST_DRAWS if matrix_fits(model.d) else FEWEST_IN_MANY_DIMENSIONS
    count = min(max(_WORK // (model.width + point.packed.size // 64), fewest), MOST_DRAWS)
    size = min(fewest, 1 << (_PIECE // point.width).bit_length())
    evaluate, random, pieces = Evaluator(model, block_for(model, size)), NumpyRandom((seed, 7)), []
    for _ in range(count // fewest * fewest // size):
        u = base.draw(OPS, random, (size, point.width))
        seen = point.family.seen(OPS, point.packed, u)
        pieces.append([evaluate.energies(point.sample(u)), base.log_density(OPS, seen).sum(1)])
        if len(pieces) * size >= fewest and time.perf_counter() > deadline:
            break
    energies, log_q = np.concatenate(pieces, axis=1)
    log_ratios = -energies - log_q
    if not math.isfinite(log_ratios.max()):
        return Coverage(None, note="The log density is NaN at some of q's draws, so k̂ is undefined.")
    log_ratios -= log_ratios.max()
    if log_ratios.min() > -1e-11 * (1 + np.abs(energies).max()) - 1e-6:
        return Coverage(0.0, 0.0, "q is the posterior itself, to within rounding.")

    from arviz_stats.base import array_stats  # Deferred, because it imports much of SciPy.

    # Ratios below e^−300 of the largest would underflow. Dividing their logarithms divides k̂ alike.
    tail = tail_size(len(log_ratios))
    squeeze = max(-float(np.sort(log_ratios)[-tail - 1]) / 300, 1.0)
    if not math.isfinite(squeeze):
        return Coverage(None, note="The density is zero at nearly all of q's draws, so k̂ is undefined.")
    ratios = np.exp(log_ratios / squeeze)
    k = squeeze * float(array_stats.pareto_khat(ratios[None], r_eff=1, tail="right"))
    return Coverage(k, (1 + max(k, 0)) / math.sqrt(tail))


def named_draws(model: Model, base: Base, point: Point, count: int, seed: int = 0) -> dict[str, np.ndarray]:
    """Draw from q, and return the draws by site, each on its constrained scale."""
    return model.draws_by_site(point.sample(base.draw(OPS, NumpyRandom((seed, 8)), (count, point.width))))
