"""`gradnoise backends` on several statements of one posterior, and on PyTensor's modes."""

import json
import shutil

import numpy as np
import pytensor
import pytest
import stanli
from support import ROOT
from timings import scripted_times

from gradnoise.datasets import InputError
from gradnoise.estimators import from_numpy, from_stan
from gradnoise.reports import backends
from gradnoise.reports.cli import main
from gradnoise.reports.running.process import CellProcess

TWINS = ROOT / "examples/twins"


def in_stan(name="a"):
    code = "parameters { vector[2] x; } model { x ~ normal(1, 2); }"
    return from_stan(stanli.bridgestan_model(stan_code=code, data={}), name=name)


def in_numpyro():
    import numpyro

    numpyro.sample("x", numpyro.distributions.Normal(np.ones(2), 2).to_event())


def in_pymc():
    import pymc as pm

    with pm.Model() as model:
        pm.Normal("x", 1, 2, shape=2)
    return model


@pytest.fixture
def script(monkeypatch):
    return lambda seconds: monkeypatch.setattr(
        CellProcess, "ask", scripted_times(lambda name, *_: seconds[name])
    )


def test_the_answer_is_one_sentence_and_says_whose_loop_it_is(script, tmp_path):
    script({"stanli": 3e-4, "numpy": 1e-4})
    by_hand = from_numpy(lambda z: -np.sum((z - 1) ** 2) / 8, lambda z: (1 - z) / 4, d=2, name="b")
    result = backends([in_stan(), by_hand])
    assert " ".join(str(result).split()).startswith(
        "NumPy is fastest: its step is 3 times (3 to 3) as fast as on stanli, and it is ahead from the first "
        "step. The models state the same posterior"
    )
    document = result.to_dict()
    assert [(each["name"], each["model"]) for each in document["backends"]] == [
        ("numpy", "b"),
        ("stanli", "a"),
    ]
    assert document["agreement"]["nats"] < 1e-9
    result.write(tmp_path / "page.html")
    assert "The loop around such a gradient is gradnoise" in (tmp_path / "page.html").read_text()


def test_engines_of_one_kind_are_told_apart_by_their_model(script):
    script({"stanli (a)": 1e-4, "stanli (b)": 1e-4})
    assert "they are the same within 15%" in " ".join(str(backends([in_stan(), in_stan("b")])).split())


def test_one_entrant_starts_no_process_and_says_how_to_get_a_second(monkeypatch):
    monkeypatch.setattr(CellProcess, "ask", pytest.fail)
    said = " ".join(str(backends(in_stan(), draws=64)).split())
    assert "Only stanli was timed" in said and "gradnoise backends a.py:model b.py:model" in said


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": "fit"}, "own coordinates, so `at` does not apply"),
        ({"estimator": "stl"}, "NumPyro's own SVI.* `estimator` does not apply"),
        ({"backend": "pyro"}, "Unknown backend 'pyro'.*stanli, numpyro"),
    ],
)
@pytest.mark.slow
def test_an_option_that_would_make_the_steps_differ_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        backends([in_stan(), in_numpyro], **options)


@pytest.mark.slow
def test_a_mode_that_cannot_compile_is_left_out_with_the_reason(script):
    reason = "Compiling model in PyTensor's numba mode failed."
    script({"pymc-c": 2e-4, "pymc-numba": {"skipped": reason}, "pymc-jax": 1e-4, "pymc-pytorch": 9e-4})
    result = backends(in_pymc())
    assert (result.fastest, result.failed, result.left_out["pymc-numba"]) == (["pymc-jax"], {}, reason)


@pytest.mark.slow
def test_twins_are_really_timed_and_numpyro_takes_its_own_step():
    result = backends([in_stan(), in_numpyro], family="diagonal", draws=640)
    timed = {each["name"]: each for each in result.to_dict()["backends"]}
    assert not result.failed and {*timed} == {"stanli", "numpyro"}
    assert timed["stanli"]["library_seconds"] > 0 and timed["numpyro"]["first_seconds"] > 0


@pytest.mark.slow
def test_the_example_is_one_posterior_until_a_prior_is_changed(tmp_path, monkeypatch, capsys):
    def check(*languages):
        with pytest.raises(SystemExit) as stop:
            main(["backends", "--check", "--json", *(f"in_{name}.py:model" for name in languages)])
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(shutil.copytree(TWINS, tmp_path / "twins"))
    with pytensor.config.change_flags(mode="NUMBA"):  # Uncompiled, its fit would take minutes.
        status, out, _ = check("stan", "numpyro", "pyro", "pymc")
    assert status == 0 and json.loads(out)["agreement"]["nats"] < 1e-6
    text = (TWINS / "in_pyro.py").read_text()
    changed = text.replace('"tau", dist.HalfNormal(1.0)', '"tau", dist.HalfNormal(2.0)')
    (tmp_path / "twins/in_changed.py").write_text(changed)
    status, _, error = check("stan", "changed")
    assert status == 2 and "They differ in the site `tau`." in " ".join(error.split())


@pytest.mark.slow
def test_an_engine_can_be_named(script):
    script({"pymc-numba": 2e-4, "pymc-c": 2e-4, "pymc-pytorch": 1e-4})
    result = backends(in_pymc(), backend="pymc-pytorch")
    assert result.fastest == ["pymc-pytorch"] and len(result.models) == 2
    with pytest.raises(InputError, match="leave it out"):
        backends(in_pymc(), rescale=True)


@pytest.mark.slow
def test_a_lone_mode_is_the_one_that_is_timed(monkeypatch):
    from gradnoise.estimators.models.adapters.pymc import PymcDensity

    modes, compute = [], PymcDensity.log_density_and_gradient
    monkeypatch.setattr(PymcDensity, "engines", ["pymc-numba"])
    monkeypatch.setattr(
        PymcDensity, "log_density_and_gradient", lambda self, z: modes.append(self.mode) or compute(self, z)
    )
    assert backends(in_pymc(), draws=64).fastest == ["pymc-numba"] and modes[-1] == "numba"
