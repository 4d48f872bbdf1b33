"""A PyMC model is measured with PyMC's own gradient, names and transforms."""

import sys

import cloudpickle
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

from gradnoise.datasets import InputError
from gradnoise.datasets.posteriors import EIGHT_SCHOOLS
from gradnoise.estimators import from_pymc
from gradnoise.reports import measure, run

pytestmark = pytest.mark.slow


def eight_schools(name=""):
    with pm.Model(name, coords={"school": [*"ABCDEFGH"]}) as model:
        mu, tau, eta = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), pm.Normal("eta", dims="school")
        theta = pm.Deterministic("theta", mu + tau * eta, dims="school")
        pm.Normal("y", theta, EIGHT_SCHOOLS["sigma"], observed=pm.Data("data", EIGHT_SCHOOLS["y"] * 1.0))
    return model


def conjugate():
    """The posterior is N(1, 1/2), and the evidence is the density of N(0, 2) at 2."""
    with pm.Model(coords={"place": ["only"]}) as model:
        x = pm.Normal("x", dims="place")
        pm.Deterministic("twice", 2 * x, dims="place")
        pm.Normal("y", x, observed=[2.0])
    return model


@pytest.mark.parametrize(("estimator", "name"), [("reparam", ""), ("taylor", "schools")])
def test_it_has_the_built_in_posteriors_variance_under_its_own_names(estimator, name):
    own, built_in = (
        measure(data, estimator=estimator, draws=64)
        for data in (eight_schools(name), "eight-schools-non-centred")
    )
    assert own.variance == pytest.approx(built_in.variance)
    assert [*own.parameters.index[:3]] == ["mu", "tau_log__", "eta[A]"]
    assert {*own.sites.index} == {"mu", "tau", "eta"}


def test_it_keeps_the_data_that_it_was_wrapped_with_in_any_process():
    model, z = eight_schools(), np.full((1, 10), 0.3)
    wrapped = from_pymc(model)
    expected = model.compile_dlogp()({"mu": 0.3, "tau_log__": 0.3, "eta": z[0, 2:]})
    pm.set_data({"data": np.zeros(8)}, model)
    for each in (wrapped, cloudpickle.loads(cloudpickle.dumps(wrapped))):
        assert -each.gradient({}, z, None)[0] == pytest.approx(expected)


def test_its_fit_is_the_exact_posterior_and_has_its_dims():
    found = measure(conjugate(), at="fit", draws=64).fit
    assert (found.m[0], found.C[0, 0]) == pytest.approx((1, 0.5**0.5), abs=0.01)
    assert found.elbo.value == pytest.approx(stats.norm(0, 2**0.5).logpdf(2), abs=1e-3)
    assert found.draws["twice"] == pytest.approx(2 * found.draws["x"])
    assert [*found.to_arviz().posterior["twice"].place.values] == ["only"]


def test_a_simplex_and_imputed_data_are_on_their_own_scales():
    with pm.Model(coords={"kind": [*"abc"]}) as model, pytest.warns(pm.ImputationWarning):
        pm.Dirichlet("p", [20, 30, 50], dims="kind")
        pm.Normal("y", 3, 0.1, observed=np.array([3.0, np.nan]))
    wrapped = from_pymc(model)
    assert wrapped.layout.names() == ["p_simplex__[0]", "p_simplex__[1]", "y_unobserved[0]"]
    values = {"p": np.array([[0.2, 0.3, 0.5]]), "y_unobserved": np.array([[4.0]])}
    draws = wrapped.draws_by_site(wrapped.unconstrain(values))
    assert draws["p"] == pytest.approx(values["p"]) and draws["y"].tolist() == [[3, 4]]


def test_a_failed_check_of_a_parameter_is_quoted():
    with pm.Model() as model:
        pm.Normal("y", 0, pm.Normal("s", 1), observed=0.5)
    with pytest.raises(InputError, match=r"density of `y`.*sigma > 0"):
        measure(model, at=([1.0], [[1.0]]), draws=64)


@pytest.mark.parametrize(
    ("state", "cause"),
    [
        (lambda: pm.Poisson("count", 3), "'count' of model is discrete"),
        (lambda: pm.Normal("y", observed=1.0), "no free variable"),
        (
            lambda: pm.Normal(
                "y", pm.Normal("x"), observed=pm.Minibatch(np.ones(9), batch_size=2), total_size=9
            ),
            "'y' of model uses pm.Minibatch",
        ),
        (
            lambda: pm.Potential("noisy", pm.Normal("x") * pt.random.normal()),
            "'noisy' in model draws random numbers",
        ),
    ],
)
def test_what_is_not_supported_is_refused_by_name(state, cause):
    with pm.Model() as model:
        state()
    with pytest.raises(InputError, match=cause):
        from_pymc(model)


def test_a_mode_is_held_to_pymcs_own_gradient():
    z, wrapped = np.zeros((1, 1)), from_pymc(conjugate())
    assert wrapped.on_engine("pymc-numba").gradient({}, z, None) == pytest.approx(np.array([[-2.0]]))
    wrong = wrapped.on_engine("pymc-numba")
    wrong.expected[:, 1] += 0.01
    with pytest.raises(InputError, match=r"numba mode.* up to 0\.01 away"):
        wrong.gradient({}, z, None)


def test_a_missing_extra_is_named(monkeypatch):
    model = conjugate()
    monkeypatch.setitem(sys.modules, "pymc", None)
    with pytest.raises(InputError, match=r"gradnoise\[pymc\]"):
        from_pymc(model)


def test_data_in_float32_are_named():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * np.float32([0.1, 0.7]), observed=[1.0, 2.0])
    assert from_pymc(model).rounded_data == ("an array of shape (2,)",)


def test_a_study_takes_it_although_pytensor_rewrites_its_own_modules(tmp_path, monkeypatch):
    """The file does as PyTensor does with a compiler: it touches and imports a module in the cache."""
    monkeypatch.setenv("PYTENSOR_FLAGS", f"cxx=,compiledir={tmp_path / 'cache'}")
    (tmp_path / "model.py").write_text(
        "import runpy, pymc as pm, pytensor\n"
        "(module := pytensor.config.compiledir / ('made.' + 'py')).write_text('')\n"
        "runpy.run_path(str(module))\n"
        "with pm.Model() as model: pm.Normal('y', pm.Normal('x'), observed=2.0)\n"
    )
    study = {"draws": 64, "family": "diagonal", "measure": ["variance", "loop"]}
    table = run(study | {"data": f"{tmp_path}/model.py:model"}).table
    expected = measure(conjugate(), draws=64, family="diagonal").variance.value
    assert (table.outcome == "ok").all()
    assert table.query("metric == 'variance'").value.item() == pytest.approx(expected)
