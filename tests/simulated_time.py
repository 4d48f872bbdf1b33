"""A clock for the tests of `advise`."""

import time
from contextlib import contextmanager

import pytest

from gradnoise.estimators.fitting.training import Trainer
from gradnoise.estimators.profiling.groups import GroupRunner


@contextmanager
def simulated_clock():
    """Time passes only as work is done, so a budget buys the same fits on any machine."""
    now, start_trainer, profile = [0.0], Trainer.__init__, GroupRunner.all_sums

    def read():
        now[0] += 1e-6
        return now[0]

    def counting_steps(trainer, source):
        setup, backend = source.setup, source.loop_backend
        rows = setup.batch_size if setup.sampler else setup.model.n
        repeated = backend.repeated

        def loop_of(body, in_place):
            loop = repeated(body, in_place)

            def timed(seed, steps, *arguments):
                now[0] += steps * (5e-4 + 5e-8 * setup.particles * rows)
                return loop(seed, steps, *arguments)

            return timed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(backend, "repeated", loop_of)
            start_trainer(trainer, source)

    def counting_draws(runner, groups):
        now[0] += 5e-3 + 2e-5 * sum(group.size for group in groups) * runner.reducer.source.setup.particles
        return profile(runner, groups)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "perf_counter", read)
        patch.setattr(time, "process_time", lambda: 0.0)
        patch.setattr(Trainer, "__init__", counting_steps)
        patch.setattr(GroupRunner, "all_sums", counting_draws)
        yield
