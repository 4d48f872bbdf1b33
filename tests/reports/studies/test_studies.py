import pytest

from gradnoise.datasets import InputError
from gradnoise.estimators.sampling import SCHEMES
from gradnoise.estimators.variational.bases import BASES
from gradnoise.reports.studies import BUILT_IN
from gradnoise.reports.studies.reading import read_study


@pytest.mark.parametrize("name", [*BUILT_IN, "diabetes"])
def test_quick_is_a_smaller_study(name):
    assert 0 < len(read_study(name, quick=True).cells()) < len(read_study(name).cells())


@pytest.mark.parametrize("task", ["variance", "time"])
def test_the_default_grid_covers_every_axis(task):
    configs = [cell.config for cell in read_study("default").cells() if cell.task == task]
    assert {config.base for config in configs} == set(BASES), "List every base in default.toml's sweeps."
    assert {config.sampling for config in configs} == set(SCHEMES)
    assert {config.backend for config in configs} - {"torch-compile"} == {"numpy", "jax", "torch"}
    assert {2, 1024} <= {config.dim for config in configs}
    data = {config.data for config in configs}
    assert {"breast-cancer", "synthetic"} <= data and (task == "time" or "diabetes" in data)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('data = "diabetes"\nestimater = "stl"', "Unknown key 'estimater'. Did you mean 'estimator'"),
        ('[[sweep]]\ndata = "diabetes"\nbase = ["gaussian", "laplas"]', "Did you mean 'laplace'"),
        ('data = "diabetes"\nmeasure = "varience"', "Did you mean 'variance'"),
        ('data = "diabetes"\nparticles = [1, "two"]', "particles must be a whole number"),
        ('data = "diabetes"\nbase = []', "empty list"),
        ('base = "gaussian"', "names no data"),
        ('[sweep]\ndata = "diabetes"', "double brackets"),
        ("data = diabetes", "line 1"),
        ('data = ["diabetes", "diabetes"]', "twice"),
    ],
)
def test_a_broken_study_names_its_fault(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_study(tmp_path / "s.toml").cells()


def test_files_are_found_beside_the_study(tmp_path):
    (tmp_path / "d.csv").write_text("x,y\n1,0\n2,1\n")
    (tmp_path / "s.toml").write_text('data = "d.csv"\ndrop = ["a", "b"]')
    config = read_study(tmp_path / "s.toml").cells()[0].config
    assert (config.data, config.drop) == (str(tmp_path / "d.csv"), ("a", "b"))
