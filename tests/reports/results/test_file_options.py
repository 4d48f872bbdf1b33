"""`separator`, `encoding` and `header` reach every key of a result, and results without them still pair."""

import json
from pathlib import Path

import pytest

from gradnoise.datasets import InputError, InputWarning
from gradnoise.reports import compare, load_results, measure, run
from gradnoise.reports.options.config import FILE_OPTIONS, Config
from gradnoise.reports.options.problems import find_problem
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table
from gradnoise.reports.running.jobs import make_jobs

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def file(tmp_path):
    """Line 1 or line 2 could be its header."""
    (path := tmp_path / "trial.csv").write_bytes("a:b\nдоза:y\n1.5:1\n-0.5:0\n2:1\n1:0\n".encode("koi8-r"))
    return str(path)


def test_measure_takes_them_and_records_them(file):
    options = {"separator": ":", "encoding": "koi8-r", "header": 2}
    result = measure(file, backend="numpy", draws=16, **options)
    assert {name: result.options[name] for name in FILE_OPTIONS} == options
    with pytest.raises(InputError, match="as in header=2"):
        measure(file, separator=":", encoding="koi8-r")


def test_each_reaches_the_cached_problem_the_cells_key_and_its_fingerprint(tmp_path):
    (path := tmp_path / "t.csv").write_text("1.5,1\n-0.5,0\n2,1\n1,0\n")
    plain = Config(str(path))
    configs = [plain, *(plain.but(**x) for x in [{"separator": ","}, {"encoding": "ascii"}, {"header": 0}])]
    configs.append(plain.but(header=1))
    problems = list(map(find_problem, configs))
    assert (len(set(problems)), [problem.model.n for problem in problems]) == (5, [4, 4, 4, 4, 3])
    jobs = make_jobs([Cell("variance", config) for config in configs], tmp_path)
    assert len({job.cell.key for job in jobs}) == len({job.fingerprint("", []) for job in jobs}) == 5


def test_every_spelling_of_a_separator_is_one_cell():
    keys = {Cell("variance", Config("t.csv", separator=tab)).key for tab in ("tab", "Tab", "\t", r"\t")}
    assert keys == {": variance data=t.csv separator=tab"}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"separator": "tabs"}, "must be tab"), ({"encoding": "utf-9"}, "Unknown"), ({"header": -1}, "least 0")],
)
def test_a_bad_value_is_refused_before_any_file_is_read(options, message):
    with pytest.raises(InputError, match=message):
        Config("absent.csv", **options)


def test_they_are_idle_on_a_catalogue_set():
    with pytest.warns(InputWarning, match="header has no effect on diabetes") as caught:
        measure("diabetes", header=1, backend="numpy", draws=16)
    assert len(caught) == 1


@pytest.mark.slow
def test_a_stored_run_pairs_with_a_new_one_in_the_same_format(tmp_path):
    sweep = {"name": "Plain", "data": "diabetes", "measure": "variance", "backend": "numpy", "draws": 1024}
    new = run({"sweep": [sweep]}, tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["version"] == 1
    assert compare(STORED / "version-1", new).cells == 1


@pytest.mark.parametrize("name", ["version-1", "asv-version-1.json"])
def test_stored_results_have_them_unset_and_their_keys_unchanged(name):
    table = load_results(STORED / name).table
    assert table[[*FILE_OPTIONS]].isna().all(axis=None)
    assert not table.cell.str.contains("|".join(FILE_OPTIONS)).any()


def test_a_row_without_them_equals_one_that_leaves_them_unset():
    (new,) = Cell("variance", Config("diabetes")).rows([{}])
    old = {name: value for name, value in new.items() if name not in FILE_OPTIONS}
    assert make_table([old]).equals(make_table([new]))
