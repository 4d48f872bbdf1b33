"""The measure-valued estimator against closed forms."""

import math

import numpy as np
import pytest
from support import NUMPY, make_setup

from gradnoise.datasets import InputError
from gradnoise.estimators import Quadratic
from gradnoise.estimators.profiling.profiler import Profiler
from gradnoise.reports import measure


def test_its_moments_on_a_parabola_are_the_exact_ones(monkeypatch):
    """For f = hz²/2 the part in m is 2hmW/√(2π), and the part in s is h(m(M − u) + sW²/2) − 1/s."""
    h, m, s, model = 3.0, 0.7, -0.4, Quadratic([[3.0]])
    monkeypatch.setattr(model, "gradient", None)
    profile = Profiler.of(make_setup(model, [m], [[s]], "measure-valued", family="diagonal"), NUMPY).run(
        400_000
    )
    assert [part.item() for part in profile.mean] == pytest.approx([h * m, h * s - 1 / s], abs=0.012)
    in_m, in_s = (h * m) ** 2 * (4 / math.pi - 1), h**2 * (m**2 + s**2)
    assert profile.variance_m.value == pytest.approx(in_m, abs=4 * profile.variance_m.se)
    assert profile.variance_C.value == pytest.approx(in_s, abs=4 * profile.variance_C.se)


def test_it_takes_3d_plus_1_energies_a_particle(monkeypatch):
    model, points = Quadratic(np.arange(1.0, 6)), []
    energy = model.energy
    monkeypatch.setattr(model, "energy", lambda *args: (points.append(args[2].size // 5), energy(*args))[1])
    setup = make_setup(model, np.zeros(5), np.eye(5), "measure-valued", family="diagonal", particles=2)
    Profiler.of(setup, NUMPY).run(8)
    assert sum(points) == 8 * setup.points == 8 * 2 * 16


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "family='diagonal'"),
        ({"family": "diagonal", "base": "laplace"}, "Gaussian identity"),
        ({"family": "diagonal", "dim": 1000, "particles": 1000}, "the limit is"),
    ],
)
def test_what_it_cannot_do_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        measure("quadratic", estimator="measure-valued", **options)
