"""A Stan program is measured with Stan's own gradient and names. stanli runs it with no compiler."""

import pickle

import numpy as np
import pytest
import stanli
from scipy import stats

from gradnoise.datasets import InputError
from gradnoise.estimators import from_stan
from gradnoise.reports import fit, measure, run

SCHOOLS = """
data { int J; vector[J] y; vector[J] sigma; }
parameters { real mu; real<lower=0> tau; vector[J] eta; }
transformed parameters { vector[J] theta = mu + tau * eta; }
model { mu ~ normal(0, 5); tau ~ cauchy(0, 5); eta ~ std_normal(); y ~ normal(theta, sigma); }
"""
DATA = {"J": 8, "y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}


def program(code, data=None):
    return from_stan(stanli.bridgestan_model(stan_code=code, data=data or {}), name="program")


@pytest.fixture(scope="module")
def schools():
    return program(SCHOOLS, DATA)


def test_it_has_the_built_in_posteriors_variance_in_any_process(schools):
    own = measure(schools, draws=512)
    assert [*own.parameters.index[:3]] == ["mu", "tau", "eta.1"] and {*own.sites.index} == {
        "mu",
        "tau",
        "eta",
    }
    assert own.variance == pytest.approx(measure("eight-schools-non-centred", draws=512).variance)
    assert measure(pickle.loads(pickle.dumps(schools)), draws=512).variance == own.variance


@pytest.mark.slow
def test_its_fit_is_the_built_in_posteriors_with_its_transformed_parameters(schools):
    own, built_in = (
        measure(data, at="fit", draws=128).fit for data in (schools, "eight-schools-non-centred")
    )
    dropped = 17 * np.log(2 * np.pi) / 2 + np.log([5, *DATA["sigma"]]).sum() + np.log(5 * np.pi / 2)
    assert own.elbo.value == pytest.approx(built_in.elbo.value + dropped, abs=1e-3)
    assert "off by a constant" in schools.remarks[0]
    assert own.draws["theta"] == pytest.approx(built_in.draws["theta"], abs=0.05)
    assert [*own.summary.index[-2:]] == ["theta.7", "theta.8"]


def test_a_matrix_and_a_simplex_have_their_own_shapes():
    code = """
    parameters { matrix[2, 3] a; simplex[3] p; }
    model { for (i in 1:2) for (j in 1:3) a[i, j] ~ normal(10 * i + j, 0.1); p ~ dirichlet([20, 30, 50]'); }
    """
    draws = fit(program(code), steps=2000, step_size=1.0, family="diagonal", within=5).draws
    assert draws["a"].mean(0) == pytest.approx(np.array([[11, 12, 13], [21, 22, 23]]), abs=0.1)
    assert draws["p"].mean(0) == pytest.approx([0.2, 0.3, 0.5], abs=0.02)


def test_where_stan_raises_it_is_quoted_with_how_often():
    model = program("parameters { real s; } model { s ~ normal(1, 1); 0.5 ~ normal(0, s); }")
    with pytest.raises(InputError, match=r"for s < 0\. Stan says: .*[Ss]cale.* in (\d+)% ") as error:
        measure(model, at=([1.0], [[1.0]]), draws=256)
    assert f"in {stats.norm.cdf(-1):.0%} " in str(error.value)


def test_another_object_is_refused():
    with pytest.raises(InputError, match=r"needs a bridgestan\.StanModel, not a str"):
        from_stan("model.stan")


@pytest.mark.slow
def test_a_study_takes_it(schools):
    table = run({"data": schools, "draws": 256, "family": "diagonal"}).table
    assert (table.outcome == "ok").all() and {"variance", "step_seconds"} <= {*table.metric}


def test_each_coordinate_has_the_name_of_the_entry_that_it_moves():
    declared = "array[2] vector[3] a; matrix[2, 3] b; array[2] matrix[2, 3] c; array[2, 3] real e;"
    model = program(
        f"parameters {{ {declared} array[2] simplex[3] p; }} model {{ for (i in 1:2) {{ a[i] ~ std_normal(); "
        "b[i] ~ std_normal(); to_vector(c[i]) ~ std_normal(); e[i] ~ std_normal(); } }"
    )
    names, values = model.coordinate_names(), model.constrain(np.eye(model.d))
    moved = {i: model.entry_name(site, at) for site in "abce" for i, *at in np.argwhere(values[site])}
    assert names == [*(moved[i] for i in range(30)), "p.1.1", "p.1.2", "p.2.1", "p.2.2"]
