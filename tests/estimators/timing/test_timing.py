"""What is timed, and how the times are read."""

import numpy as np
import pytest
from support import random_setup
from threadpoolctl import threadpool_info, threadpool_limits

from gradnoise.estimators.backends import BACKENDS, find_backend
from gradnoise.estimators.sources import source_for
from gradnoise.estimators.timing.backend_choice import fastest_backend
from gradnoise.estimators.timing.sampler import interleave, summarize, tied
from gradnoise.estimators.timing.workloads import loop_steps, single_calls


@pytest.mark.parametrize("name", BACKENDS)
def test_each_timed_call_draws_new_noise_and_a_loop_takes_its_steps(name):
    side = source_for(
        random_setup("logistic", 9, 3, sampling="without-replacement", batch_size=3), find_backend(name)
    )
    with side.backend.context():
        call = side.caller(0)
        assert not np.allclose(side.backend.get(call()[0]), side.backend.get(call()[0]))
    loop = loop_steps(side)
    moved = [
        np.linalg.norm(side.backend.get(loop(steps)[0]) - side.backend.get(side.native_point[0]))
        for steps in (10, 1000)
    ]
    assert moved[1] > 10 * moved[0] > 0


@pytest.mark.parametrize(
    ("family", "d", "threads"), [("triangular", 200, 1), ("dense", 3, 1), ("dense", 200, 2)]
)
def test_jax_is_timed_with_blas_threads_only_for_a_large_inverse(family, d, threads):
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    seen = []
    side = source_for(random_setup("logistic", 9, d, family=family), find_backend("jax"))
    gradient = side.gradient
    side.gradient = lambda *args: seen.append(counts()) or gradient(*args)
    with threadpool_limits(2, "blas"):
        single_calls(side)(1)
        loop_steps(side)(1)
        assert counts() == {2}
    assert seen == [{threads}] * 2


def test_jax_results_exist_when_the_clock_stops():
    side = source_for(random_setup("logistic", 2000, 200, particles=64), find_backend("jax"))
    assert all(part.is_ready() for part in single_calls(side)(2))


def test_ten_times_the_work_shows_in_the_timing(monkeypatch):
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    monkeypatch.setattr("gradnoise.estimators.timing.sampler.wait_until_idle", lambda: None)

    def work(each):
        return lambda count: now.__setitem__(0, now[0] + each * count)

    times = {
        key: summarize(s) for key, s in interleave({1: work(1e-4), 10: work(1e-3), 1.1: work(1.1e-4)}).items()
    }
    assert (times[1].value, times[10].value) == pytest.approx((1e-4, 1e-3))
    assert tied(times[1], times[1.1])
    assert not tied(times[1], times[10])


@pytest.mark.parametrize(
    ("seconds", "long_job", "chosen", "tried"),
    [
        ({"numpy": 5, "jax": 1, "torch": 2}, False, "numpy", 1),
        ({"numpy": 5, "jax": 1, "torch": 2}, True, "jax", 3),
        ({"numpy": 50, "jax": 20, "torch": 10}, False, "torch", 3),
        ({"jax": 20}, False, "jax", 0),
    ],
)
def test_the_other_backends_are_tried_only_for_a_job_that_repays_starting_them(
    seconds, long_job, chosen, tried
):
    trials = []
    assert (
        fastest_backend([*seconds], str, lambda name: trials.append(name) or seconds[name], long_job)
        == chosen
    )
    assert len(trials) == tried
