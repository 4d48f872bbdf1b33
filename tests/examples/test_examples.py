"""The files in examples/, against answers worked out here."""

import ast
import re
import runpy

import numpy as np
import pytest
from scipy import stats
from support import ROOT

import gradnoise.estimators
from gradnoise.reports import measure
from gradnoise.reports.html import display
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.studies.reading import read_study

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
ANCHORED = f"{EXAMPLES}/anchored.py:anchored"


def schools_log_evidence():
    """With θ and μ integrated out, and τ on a grid of its prior's quantiles."""
    y, sigma = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    taus = stats.halfcauchy(scale=5).ppf((np.arange(400) + 0.5) / 400)
    return np.log(
        np.mean([stats.multivariate_normal(cov=25 + np.diag(sigma**2 + t**2)).pdf(y) for t in taus])
    )


def test_both_eight_schools_fit_and_the_non_centred_one_is_closer_and_quieter():
    pytest.importorskip("numpyro")
    centred, non_centred = (
        measure(f"{EXAMPLES}/eight_schools.py:{name}", at="fit", draws=1024)
        for name in ("centred", "non_centred")
    )
    assert centred.fit.converged and non_centred.fit.converged and centred.d == 10
    gaps = [schools_log_evidence() - result.fit.elbo.value for result in (centred, non_centred)]
    assert 0 < gaps[1] < 0.5 and 1 < gaps[0] < 2
    assert non_centred.variance.value < centred.variance.value


def test_the_pyro_regression_is_noisier_on_batches_and_unbiased():
    pytest.importorskip("pyro")
    reference, options = f"{EXAMPLES}/pyro_regression.py:regression", {"estimator": "stl", "draws": 512}
    full, batched = measure(reference, **options), measure(reference, sampling="uniform", **options)
    assert (full.n, full.d) == (100, 4)
    assert batched.variance.value > 2 * full.variance.value and not batched.bias.detected


def test_the_neural_network_has_named_layers_and_rows():
    """With almost no spread and zero weights, only the output's bias feels the data, by Σy / 0.3²."""
    pytest.importorskip("numpyro")
    example = runpy.run_path(str(EXAMPLES / "neural_network.py"))
    d, y = 100**2 + 11 * 100 + 1, example["y"]
    at = {"m": np.zeros(d), "s": np.full(d, 1e-9)}
    model = gradnoise.estimators.from_numpyro(example["network"], (100,))
    result = measure(model, family="diagonal", at=at, sampling="uniform", batch_size=32, draws=256)
    assert (result.n, result.d, result.sites.loc["second_weights", "size"]) == (128, d, 100**2)
    found = result.parameters.loc["last_biases[0]"]
    assert abs(found.variance_m - 128**2 * y.var() / 32 / 0.3**4) < 4 * found.variance_m_se
    dots, note = display.parameters.dots(result.noise, 10)
    assert len(dots["second_weights"]) <= 301 and "and 300 at random" in note


def test_the_banana_fit_is_the_exact_one():
    """The best Gaussian has variances v and 1, with v + v² = 1, and its second mean is v/2."""
    pytest.importorskip("torch")
    fit, v = measure(f"{EXAMPLES}/torch_banana.py:banana", at="fit", draws=64).fit, (5**0.5 - 1) / 2
    assert fit.converged
    np.testing.assert_allclose(fit.m, [0, v / 2], atol=0.02)
    np.testing.assert_allclose(fit.C, np.diag([v**0.5, 1]), atol=0.02)


def test_the_numpy_regression_lies_between_its_bounds():
    result = measure(f"{EXAMPLES}/numpy_robust.py:robust", draws=1024)
    bounds = {bound.name: bound.value for bound in result.bounds if bound.of == "variance"}
    assert bounds["convexity-floor"] < result.variance.value < bounds["scalar"]


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_the_new_estimator_is_the_same_on_every_backend(backend):
    pytest.importorskip(backend)
    options = {"estimator": ANCHORED, "sampling": "uniform", "batch_size": 8, "particles": 2, "draws": 512}
    found, expected = (measure("diabetes", backend=name, **options) for name in (backend, "numpy"))
    assert found.variance.value == pytest.approx(expected.variance.value, rel=1e-9)
    assert not found.bias.detected


def test_the_study_tests_the_new_estimator_for_bias_and_ranks_it():
    cells = read_study(EXAMPLES / "anchored.toml", quick=True).cells()
    rows = [row for cell in cells if cell.task == "variance" for row in execute(cell)]
    assert {row["outcome"] for row in rows} == {"ok"}
    values = {(row["metric"], row["at"], row["estimator"]): row.get("value") for row in rows}
    assert values["bias_z", "start", ANCHORED] < 5 and values["bias_z", "fit", ANCHORED] < 5
    assert values["variance", "start", ANCHORED] < values["variance", "start", "stl"] / 5
    assert values["variance", "fit", ANCHORED] < values["variance", "fit", "reparam"]


def test_the_guides_estimator_with_state_is_unbiased_and_quieter_than_score():
    source, namespace = (
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/own-estimators.md").read_text("utf-8"), re.S)[-1],
        {},
    )
    exec(source, namespace)
    own, plain = (
        measure("diabetes", estimator=each, at="fit", particles=16)
        for each in (namespace["running"], "score")
    )
    assert not own.bias.detected and "held fixed" in str(own).replace("\n", " ")
    assert own.variance.value < plain.variance.value / 10


def test_the_examples_and_the_guide_use_only_public_names():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("own-*.md"))
    guide = re.findall(r"```python\n(.*?)```", pages, re.DOTALL)
    for source in (*guide, *(path.read_text("utf-8") for path in EXAMPLES.rglob("*.py"))):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gradnoise.estimators"):
                assert node.module == "gradnoise.estimators"
                assert {alias.name for alias in node.names} <= set(gradnoise.estimators.__all__)
