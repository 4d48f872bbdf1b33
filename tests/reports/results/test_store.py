"""The stored format. Every release must open the runs in stored/, which are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

from gradnoise.datasets import InputError
from gradnoise.reports import compare, load_results, run
from gradnoise.reports.results import store

FIRST = Path(__file__).parent / "stored/version-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FIRST, tmp_path / "run")


def test_the_first_format_opens(tmp_path):
    results = load_results(FIRST)
    cells = results.table.drop_duplicates("cell")
    assert results.title == "A stored run"
    assert list(cells["outcome"]) == ["ok", "ok", "skipped"]
    variance, time = (
        results.table.query(f"metric == '{name}'").iloc[0] for name in ("variance", "gradient_seconds")
    )
    assert variance["value"] == pytest.approx(231525.956)
    assert len(time["samples"]) == 11
    assert compare(FIRST, FIRST).cells == 2
    results.write(tmp_path / "page.html")
    assert "A stored run" in (tmp_path / "page.html").read_text()


def test_the_first_releases_asv_results_open_with_each_bounds_status():
    table = load_results(FIRST.parent / "asv-version-1.json").table
    statuses = table[table.name == "matrix-published"].groupby("data").status.unique()
    assert statuses.map(list).to_dict() == {"diabetes": ["proved"], "breast-cancer": ["unproved"]}
    sizes = set(table[["data", "model", "n", "d"]].itertuples(index=False, name=None))
    assert sizes == {("diabetes", "linear", 442, 11), ("breast-cancer", "logistic", 569, 31)}
    assert table.groupby("task").cell.nunique().to_dict() == {"time": 6, "variance": 12}


@pytest.mark.slow
def test_the_swept_options_are_those_of_the_latest_study_and_not_of_a_stored_cell(tmp_path):
    study = {"data": ["diabetes", "breast-cancer"], "measure": "elbo", "family": ["dense", "diagonal"]}
    assert set(run(study, tmp_path).table.swept) == {"data, family"}  # and not the model, which follows
    narrower = run(study | {"family": "dense"}, tmp_path)
    assert set(narrower.table.swept) == set(load_results(tmp_path).table.swept) == {"data"}


@pytest.mark.parametrize("pattern", ["run.json", "cells/*.json"])
def test_a_newer_format_asks_for_an_upgrade(folder, pattern):
    path = next(folder.glob(pattern))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": store.VERSION + 1}))
    with pytest.raises(InputError, match=f"{path.name} has format version 2.*Upgrade"):
        store.read_run(folder)


@pytest.mark.parametrize("pattern", ["run.json", "cells/*.json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: b"",
        lambda text: b"\xff\x00" * 9,
        lambda text: b"[1]",
        lambda text: text.replace(b'"outcome"', b'"outcime"'),
    ],
)
def test_a_damaged_file_is_named(folder, pattern, damage):
    path = next(folder.glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        store.read_run(folder)


def test_another_programs_file_is_not_overwritten(tmp_path):
    (tmp_path / "run.json").write_text('{"mine": 1}')
    with pytest.raises(InputError, match="not gradnoise's"):
        run("default", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"mine": 1}']


def test_a_file_cannot_be_the_folder(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(InputError, match="Cannot use"):
        run("default", tmp_path / "out")


def test_a_stored_ratio_is_never_multiplied_by_the_variance_of_a_later_run(tmp_path):
    def ceilings(path):
        table = load_results(path).table.query("side == 'upper' and model == 'linear'")
        return table.groupby("cell").value.min().to_dict()

    stored = FIRST.parent / "asv-version-1.json"
    content = json.loads(stored.read_text())
    for name, record in content["results"].items():
        if name.endswith(".track_variance"):
            record[0] = [value and 2 * value for value in record[0]]
            record[content["result_columns"].index("started_at")] += 8000
    (rerun := tmp_path / "rerun.json").write_text(json.dumps(content))
    assert ceilings(stored) and ceilings(rerun) == pytest.approx(ceilings(stored))


def test_sweeps_that_were_run_one_after_another_keep_their_bounds(tmp_path):
    """Another sweep's benchmarks, from a later run, sort between a bound's and its variance's."""
    stored = FIRST.parent / "asv-version-1.json"
    content = json.loads(stored.read_text())
    name = next(name for name in content["results"] if name.endswith(".track_bound_ratio"))
    later = [None, [], "another", content["results"][name][3] + 600_000, 30.0]
    content["results"][name.replace("bound_ratio", "other")] = later
    (both := tmp_path / "both.json").write_text(json.dumps(content))
    assert load_results(both).table.equals(load_results(stored).table)
