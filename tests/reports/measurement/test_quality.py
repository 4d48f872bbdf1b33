"""Is the fit any good? Pareto k̂, draws by name, scaling, rescaling, and points along a training run."""

import json
import pickle
from importlib import import_module

import numpy as np
import pytest
from pages import measured
from support import ROOT, colliding_ticks, dense_point, skipped_without_data

from gradnoise.datasets import InputError, InputWarning
from gradnoise.datasets.errors import options_spelled
from gradnoise.estimators import Quadratic, from_jax, from_numpy, from_torch
from gradnoise.estimators.fitting.coverage import Coverage, coverage
from gradnoise.estimators.fitting.curvature import diagnose_scaling
from gradnoise.estimators.fitting.elbo import Elbo
from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.variational.bases import GAUSSIAN, UNIFORM
from gradnoise.estimators.variational.families import DENSE
from gradnoise.reports import Results, fit, measure, run
from gradnoise.reports.cli import FLAGS
from gradnoise.reports.html.display.fit import what_to_try
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare
from gradnoise.reports.options.user_code import find_model
from gradnoise.reports.results.table import make_table

pytestmark = pytest.mark.filterwarnings("ignore:.*heavy tails")
STANDARD = Quadratic([1.0])
PRECISION, MEAN = np.array([[1e-6, 0.99e-1], [0.99e-1, 1e4]]), np.array([-3000.0, 2.0])


@pytest.mark.parametrize("k", [0.3, 0.5, 0.95])
def test_pareto_k_of_a_gaussian_that_is_too_narrow(k):
    """The ratios' tail has the shape 1 − q's variance, which a finite sample nears from below."""
    found = coverage(STANDARD, GAUSSIAN, dense_point(np.zeros(1), np.sqrt([[1 - k]])))
    assert 0.85 * k - 2 * found.se < found.pareto_k < k + 2 * found.se
    assert found.verdict == ("poor" if k > 0.7 else "adequate")


def test_pareto_k_says_when_it_cannot_tell():
    assert Coverage(0.72, 0.05).verdict == Coverage(None).verdict == "unclear"
    assert coverage(STANDARD, GAUSSIAN, dense_point(np.zeros(1), np.eye(1))).pareto_k == 0
    assert coverage(STANDARD, UNIFORM, dense_point(np.zeros(1), np.eye(1))).pareto_k is None


def test_a_q_that_is_far_off_is_called_poor():
    found = coverage(Quadratic([1.0], [1e6]), GAUSSIAN, dense_point(np.zeros(1), np.eye(1)))
    assert (found.verdict, found.pareto_k > 5) == ("poor", True)


@pytest.mark.parametrize("source", ["eight_schools.py:centred", "pyro_regression.py:regression"])
def test_a_programs_draws_are_on_each_sites_own_scale(source):
    model = find_model(f"{ROOT}/examples/{source}")
    z = np.random.default_rng(0).normal(size=(1500, model.d))
    for site, draws in model.constrain(z).items():
        free = z[:, model.sites[site]]
        assert draws == pytest.approx(np.exp(free[:, 0]) if site in ("tau", "sigma") else free.squeeze())


def test_a_fit_gives_draws_and_a_summary_by_name_and_can_be_stored():
    q = pickle.loads(
        pickle.dumps(fit("eight-schools-non-centred", steps=2000, step_size=0.5, particles=8, draws=20_000))
    )
    assert {site: x.shape for site, x in q.draws.items()} == {
        "mu": (20_000,),
        "tau": (20_000,),
        "eta": (20_000, 8),
        "theta": (20_000, 8),
    }
    tau, spread = q.summary.loc["tau"], np.linalg.norm(q.C[1])
    assert abs(tau["mean"] - np.exp(q.m[1] + spread**2 / 2)) < 4 * tau.mean_se
    assert tau["median"] == pytest.approx(np.exp(q.m[1]), rel=0.03)
    assert f"Pareto k̂ is {q.pareto_k:.2f}" in " ".join(str(q).split())


@pytest.mark.parametrize("family", ["triangular", "diagonal"])
def test_bad_scaling_is_diagnosed_from_the_curvature(family):
    result = measure(Quadratic(PRECISION, MEAN), at="fit", family=family, draws=128)
    found = result.to_dict()["fit"]["scaling"]
    assert (found["badly_scaled"], found["condition"]) == (
        True,
        pytest.approx(np.linalg.cond(PRECISION), rel=1e-4),
    )
    assert (found["widest"]["name"], found["narrowest"]["name"]) == ("z[0]", "z[1]")
    assert found["correlated"] == {"names": ["z[0]", "z[1]"], "correlation": pytest.approx(-0.99)}
    assert "badly scaled" in str(result)
    assert not diagnose_scaling(Quadratic([1.0, 9.0]), dense_point(np.zeros(2), np.eye(2))).is_bad


def badly_scaled(framework):
    def log_density(z):
        a, b = z[0] - MEAN[0], z[1] - MEAN[1]
        return -(1e-6 * a * a + 0.198 * a * b + 1e4 * b * b) / 2

    if framework == "numpy":
        return from_numpy(log_density, lambda z: PRECISION @ (MEAN - z), 2, hessian=lambda z: -PRECISION)
    return {"jax": from_jax, "torch": from_torch}[framework](log_density, 2)


@pytest.mark.parametrize("framework", ["numpy", "jax", "torch"])
def test_any_model_can_be_rescaled_and_is_then_easy_to_fit(framework):
    model, covariance = badly_scaled(framework), np.linalg.inv(PRECISION)
    q = fit(model, rescale=True, estimator="taylor", steps=200, step_size=0.5, particles=4)
    assert q.converged
    assert np.abs((q.m - MEAN) / np.sqrt(np.diag(covariance))).max() < 0.05
    assert pytest.approx(covariance, rel=0.1) == q.C @ q.C.T
    assert q.draws["z"].mean(0) == pytest.approx(MEAN, abs=0.1 * np.sqrt(covariance[0, 0]))


@pytest.mark.parametrize("data", ["eight-schools-centred", "quadratic"])
def test_rescaling_keeps_the_elbo_and_subsampling(data):
    options = {"sampling": "uniform"} if data != "quadratic" else {}
    problem, setup, _ = prepare(Config.of(data, rescale=True, **options))
    inside = Elbo(setup.model, GAUSSIAN, DENSE).at(setup.point)
    outside = Elbo(problem.rescaled.original, GAUSSIAN, DENSE).at(problem.rescaled.restore(setup.point))
    assert inside == pytest.approx(outside)
    result = measure(data, rescale=True, estimator="stl", backend="torch", draws=4096, **options)
    assert not (result.bias and result.bias.detected)
    assert result.parameters.index[0].startswith("rescaled ")


def test_earnings_is_badly_scaled_in_its_intercept():
    with skipped_without_data():
        result = measure("earnings", at="fit", draws=128)
    assert result.to_dict()["fit"]["scaling"]["condition"] == pytest.approx(2e11, rel=0.2)
    assert "of beta[0] is 9," in " ".join(str(result).split())


def test_points_along_a_training_run_are_one_run_whatever_is_measured():
    def point(step, **options):
        setup = prepare(Config.of("eight-schools-non-centred", at=f"adam:{step}", **options)).setup
        return setup.point

    objective = Elbo(find_model(prepare(Config.of("eight-schools-non-centred")).setup.model), GAUSSIAN, DENSE)
    elbos = [objective.at(point(step)).value for step in (0, 20, 200, 5000)]
    assert elbos == sorted(elbos)
    assert elbos[-1] > -31.8
    assert np.abs(point(1).m) == pytest.approx(0.1 / np.sqrt(1.1), rel=1e-4)  # Adam's first step
    assert (point(200, estimator="stl", particles=3, backend="jax", seed=5).C == point(200).C).all()
    for at, options, cause in (("adam:1000001", {}, "limit"), ("adam:3", {"base": "rademacher"}, "no ELBO")):
        with pytest.raises(InputError, match=cause):
            measure("quadratic", at=at, estimator="energy", **options)


def test_a_study_shows_what_the_non_centred_form_gains():
    both = {"data": ["eight-schools-centred", "eight-schools-non-centred"], "family": "triangular"}
    rows = measured(
        both | {"name": "Fits", "measure": ["accuracy", "elbo"], "at": "fit"},
        both | {"name": "Run", "measure": ["variance", "elbo"], "at": ["adam:1", "adam:100", "fit"]},
    )
    results = Results("", "", make_table(rows))
    spreads = results.table.query("metric == 'sd_ratio' and name == 'tau'").value.tolist()
    assert spreads == pytest.approx([0.33, 0.78], abs=0.06)
    said = " ".join(str(results).split())
    assert f"q's spread in tau goes from {spreads[0]:.2g} of the truth to {spreads[1]:.2g}." in said
    assert "the ELBO changes by +1.0" in said
    assert "q is a poor fit in 1 of 2 cases" in said
    for title, figure in results.figures().items():
        assert colliding_ticks(figure) == [], title


@pytest.mark.filterwarnings("ignore")
def test_an_improper_posterior_is_reported_as_not_converged_and_not_diagnosed():
    model = from_numpy(lambda z: -(z[0] ** 2) / 2, lambda z: np.array([-z[0], 0.0]), 2)
    result = measure(model, at="fit", draws=256)
    assert "NOT converged" in " ".join(str(result).split())
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["fit"]["scaling"] is None


@pytest.mark.filterwarnings("ignore:The fit has not converged")
def test_a_remedy_is_offered_only_where_it_can_help():
    def remedies(data, **options):
        return what_to_try(measure(data, at="fit", draws=8, **options).fit.quality.remedies)

    assert "non-centred" in remedies("eight-schools-centred")
    assert remedies("eight-schools-non-centred") == "Try MCMC, as a check."
    assert "student-t" in remedies("synthetic", rows=20, dim=2)
    assert "Try a fit that converges" in " ".join(str(fit("quadratic", steps=3, step_size=1e-4)).split())
    with pytest.raises(InputError, match="there is no ELBO"):
        measure("eight-schools-centred", base="student-t:10")


def test_a_fit_that_has_not_converged_gets_no_verdict_on_its_coverage():
    """q is still twice as wide as the posterior, which gives a low k̂."""
    with pytest.warns(InputWarning, match="has not converged"):
        q = fit(Quadratic(400 * np.eye(2)), steps=3, step_size=0.001)
    assert q.pareto_k < 0.5 and q.status is Status.STOPPED_SHORT
    assert "no verdict" in str(q) and "covers" not in str(q)
    assert q.quality.to_dict()["coverage"] == "unclear"


def test_a_fit_that_ends_further_off_than_it_began_has_diverged():
    with pytest.warns(InputWarning, match="diverged within 300 steps. Use a step_size below 50"):
        q = fit("diabetes", steps=300, step_size=50.0)
    assert (q.converged, q.diverged, q.pareto_k) == (False, True, None)
    assert str(q).startswith("The fit DIVERGED") and "too small" not in str(q)


def test_a_page_does_not_judge_a_point_that_is_not_the_fit(tmp_path):
    run({"data": "quadratic", "condition": 1e4, "dim": 2, "at": "start", "measure": "accuracy"}, tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "There is no verdict." in page and "q is not a converged fit" in page
    assert "k̂ is no verdict either way" in page


def test_a_remedy_is_spelled_for_whoever_reads_it():
    result = measure(Quadratic(PRECISION, MEAN), at="fit", draws=128)
    assert "rescale=True undoes this" in " ".join(str(result.fit).split())
    with options_spelled(FLAGS):
        assert "--rescale undoes this" in " ".join(str(result.fit).split())


def test_a_fit_of_another_objective_is_unverified():
    q = fit("quadratic", dim=2, estimator="iwae", particles=4, steps=20, step_size=0.1, backend="numpy")
    assert (q.status, q.converged, q.diverged) == (Status.UNVERIFIED, False, False)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["numpyro", "pyro"])
def test_the_draws_have_the_deterministic_sites_and_convert_to_arviz(library):
    ppl, dist = import_module(library), import_module(f"{library}.distributions")
    y = (import_module("jax.numpy") if library == "numpyro" else import_module("torch")).ones(6)

    def model():
        rate = ppl.sample("rate", dist.LogNormal(0.0, 1.0))
        ppl.deterministic("multiples", rate * y.cumsum(0))
        with ppl.plate("rows", 6, subsample_size=2) as rows:
            ppl.deterministic("of one batch", rate * rows)
            ppl.sample("y", dist.Exponential(rate), obs=(y.cumsum(0))[rows])

    fitted = fit(
        getattr(import_module("gradnoise.estimators"), f"from_{library}")(model),
        steps=300,
        step_size=0.1,
        draws=50,
        within=5,
    )
    assert [*fitted.draws] == ["rate", "multiples"] and "multiples[5]" in fitted.summary.index
    assert fitted.draws["multiples"] == pytest.approx(fitted.draws["rate"][:, None] * np.arange(1, 7))
    posterior = fitted.to_arviz().posterior
    assert posterior["multiples"].dims[:2] == ("chain", "draw")
    assert np.array_equal(posterior["rate"], fitted.draws["rate"][None])
