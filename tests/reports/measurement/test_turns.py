"""A time whose output is wrong is a failed cell. The faults are planted in the code that is timed."""

import math
from dataclasses import replace

import jax.numpy as jnp
import pytest

from gradnoise.datasets import InputWarning
from gradnoise.estimators.backends.jax import JaxRandom
from gradnoise.estimators.backends.torch import TorchRandom
from gradnoise.estimators.fitting import training
from gradnoise.estimators.rules.reparam import REPARAM
from gradnoise.estimators.timing.output_check import WrongOutput
from gradnoise.estimators.variational.noise import _sobol_digits
from gradnoise.reports.measurement import turn
from gradnoise.reports.measurement.entrants import gradient_call
from gradnoise.reports.measurement.measuring import measure_config
from gradnoise.reports.measurement.tasks import execute, execute_with_rivals
from gradnoise.reports.measurement.turn import Turn
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.cells import Cell

CONFIG = Config("synthetic", dim=4, rows=100, family="diagonal", draws=4096)
STREAMS = {"jax": JaxRandom, "torch": TorchRandom}


def times(config, names):
    """For each backend, its rows by metric, or its one row under "failed"."""
    found = execute_with_rivals(Cell("time", config.but(backend=names[0])), names[1:], Turn())
    return {
        name: {row.get("metric", row["outcome"]): row for row in rows}
        for name, rows in zip(names, found, strict=True)
    }


@pytest.fixture(autouse=True)
def untimed(monkeypatch):
    monkeypatch.setattr(turn, "interleave", lambda works, *_: {name: [1.0] for name in works})


def test_right_code_passes_on_every_backend():
    found = times(CONFIG, ["numpy", "jax", "torch"])
    exact = measure_config(CONFIG, in_full=False).variance.value
    for each in found.values():
        variance = each["output_variance"]
        assert abs(variance["value"] - exact) < 5 * variance["se"] and each["step_seconds"]["value"] == 1


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize(("factor", "cause"), [(1.1, "is biased"), (math.nan, "NaN")])
def test_a_wrong_energy_in_the_surrogate_fails_only_the_backend_that_uses_it(name, factor, cause):
    wrong = replace(REPARAM, surrogate=lambda q: factor * q.mean_energy(q.sample()) - q.log_det())
    found = times(CONFIG.but(estimator=wrong), ["numpy", name])
    assert "step_seconds" in found["numpy"] and "step_seconds" not in found[name]
    assert f"on {name}" in found[name]["failed"]["note"] and cause in found[name]["failed"]["note"]


@pytest.mark.parametrize("name", STREAMS)
@pytest.mark.parametrize("task", ["time", "loop"])
def test_noise_of_the_wrong_scale_fails_the_cell(name, task, monkeypatch):
    normal = STREAMS[name].normal
    monkeypatch.setattr(STREAMS[name], "normal", lambda self, shape: 2**0.5 * normal(self, shape))
    (row,) = execute(Cell(task, CONFIG.but(backend=name)))
    assert (row["outcome"], row["note"].startswith("The output of")) == ("failed", True)


def test_the_backend_that_goes_first_is_not_charged_for_tables_that_all_share(monkeypatch):
    built_on_the_clock = []

    def seconds_each(work):
        before = _sobol_digits.cache_info().misses
        work(1)
        built_on_the_clock.append(_sobol_digits.cache_info().misses - before)
        return 1.0

    _sobol_digits.cache_clear()
    monkeypatch.setattr(training, "seconds_each", seconds_each)
    times(CONFIG.but(noise="sobol", particles=4), ["numpy"])
    assert built_on_the_clock == [0, 0]


def test_every_other_timed_gradient_is_checked_too(monkeypatch):
    normal, config = JaxRandom.normal, CONFIG.but(backend="jax")
    monkeypatch.setattr(JaxRandom, "normal", lambda self, shape: 2 * normal(self, shape))
    with pytest.warns(InputWarning, match="The output of a single call on jax .* no time is given"):
        assert measure_config(config).seconds_per_gradient is None
    with pytest.raises(WrongOutput), gradient_call(config.changes()):
        pass
    (row,) = execute(Cell("first-gradient", config))
    assert (row["outcome"], row["note"].startswith("The output of")) == ("failed", True)


def test_a_timed_profile_is_checked(monkeypatch):
    monkeypatch.setattr(
        "gradnoise.estimators.backends.jax.JaxBackend.transfer", lambda self, x: jnp.array(2 * x)
    )
    (row,) = execute(Cell("throughput", CONFIG.but(backend="jax")))
    assert row["note"].startswith("The output of the profiler on jax")


def test_an_entrant_that_crashes_while_it_is_timed_leaves_its_rivals_their_times(monkeypatch):
    def make(config, *_):
        return [turn.Entrant(config.backend, {turn.STEP: lambda count: 1 / (config.backend != "jax")})]

    monkeypatch.setattr(turn, "interleave", lambda works, *_: {i: [work(1)] for i, work in works.items()})
    configs = [CONFIG.but(backend=name) for name in ("numpy", "jax", "torch")]
    first, crashed, last = turn.take_turn(make, configs, Turn(check=0))
    assert isinstance(crashed, ZeroDivisionError)
    assert first[0]["metric"] == last[0]["metric"] == turn.STEP
