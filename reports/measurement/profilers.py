"""Choosing the profiler for a configuration. All get the same noise, and give the same variance."""

import math

from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.estimators.profiling.reducers.fused import NUMBA, can_fuse, fused_reducer
from gradnoise.estimators.profiling.reducers.in_pieces import IN_PIECES, PiecewiseReducer, suits_pieces
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.timing.backend_choice import backends_for, fastest_backend

from ..options.config import Config


def make_profiler(config: Config, setup: Setup, long_job: bool = False) -> Profiler:
    """Return a profiler on the backend that is asked for or, for `auto`, the one that would finish first."""
    draws = config.draw_count
    if config.precision:
        draws = min(draws, int(4 / max(config.precision, 1e-6) ** 2) + 4)
    names = backends_for(setup, config.device, config.backend)
    if setup.model.sparse and "numpy" in names and not long_job:  # SciPy's products are several times as fast
        names = ["numpy"]
    if config.backend == "auto" and can_fuse(setup, config.dtype, config.device):
        names.insert(1, NUMBA)
    if names == ["jax"] and suits_pieces(setup, config.device, math.inf if long_job else draws):
        names.append(IN_PIECES)
    return fastest_backend(
        names,
        lambda name: named_profiler(name, config, setup),
        lambda profiler: draws * profiler.seconds_per_draw(draws),
        long_job,
    )


def named_profiler(name: str, config: Config, setup: Setup) -> Profiler:
    """`name` is that of a backend, or of one of the two faster reducers."""
    if name == IN_PIECES:
        return Profiler(PiecewiseReducer(setup, config.dtype))
    if name == NUMBA and (reducer := fused_reducer(setup)):
        return Profiler(reducer)
    return Profiler.of(setup, find_backend("numpy" if name == NUMBA else name, config.dtype, config.device))
