"""The report shows a history of commits, and leads with any regression in it."""

import pytest
from asv_files import CELLS, save, scaled
from timings import timed_rows

from gradnoise.reports import Results, compare, load_results
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.results.table import make_table
from gradnoise.reports.studies.reading import read_study


@pytest.mark.parametrize(
    ("factors", "blamed"), [((1, 1, 1), None), ((1, 0.5, 1), "c"), ((0.5, 1, 1), "b"), ((0.5, 1, 0.5), None)]
)
def test_a_regression_that_still_holds_comes_first(factors, blamed, tmp_path, measured):
    for day, (commit, factor) in enumerate(zip("abc", factors, strict=True), start=1):
        save(tmp_path, scaled(measured, factor), commit * 40, day * 1e12)
    results = load_results(tmp_path)
    expected = [f"There is a regression at commit {blamed * 8}."] if blamed else []
    assert [each.headline for each in results.regressions] == expected
    assert [each.headline for each in results._notices[: len(expected)]] == expected


@pytest.mark.parametrize(
    ("slowed", "alarms"), [({"torch"}, 1), ({"numpy", "jax", "torch", "torch-compile"}, 0)]
)
def test_a_slower_backend_leads_the_page_and_a_slower_machine_does_not(slowed, alarms, tmp_path, measured):
    cells = [cell for cell in read_study("full").cells() if cell.sweep == "Time on real data"]
    for day, factor in ((1, 1), (2, 2)):
        rows = timed_rows(
            lambda name, _, k, x=factor: len(name) * (1 + k / 99) * (x if name in slowed else 1), cells
        )
        steps = {cell.key: [row for row in rows if row["cell"] == cell.key] for cell in cells}
        save(tmp_path, measured, str(day) * 40, day * 1e12, steps=steps)
    assert [x.headline for x in load_results(tmp_path).regressions] == alarms * [
        "Commit 22222222 looks slower than 11111111, in 6 cells."
    ]


def test_the_rest_of_the_full_study_has_not_vanished_from_the_default_one(tmp_path, measured):
    rival = next(cell for cell in read_study("full").cells() if cell.sweep == "Rival estimators")
    rows = [row for own in measured.values() for row in own]
    full, default = (Results("", "", make_table(own)) for own in (rows + execute(rival), rows))
    result = compare(full, default)
    assert result.passed and "only the full study" in result.notes[0]
    assert not compare(default, Results("", "", make_table(measured[CELLS[0].key]))).passed


def test_the_page_shows_commits_and_versions_and_links_to_the_site(tmp_path, measured):
    folder = tmp_path / "results"
    save(folder, measured)
    save(folder, measured, "b" * 40, 2e12, "0.9.1", slowdown=2)
    save(folder, measured, "b" * 40, 2e12, slowdown=3)
    (tmp_path / "html").mkdir()
    (tmp_path / "html/index.html").touch()
    results = load_results(folder)
    for title, labels, ratio in (
        ("Across commits", {"a" * 8, "b" * 8}, 3),
        ("Across library versions", {"jax 0.9.1", "jax 0.10.2"}, 1.5),
    ):
        time, variance = results.figures()[title].axes
        assert {label.get_text() for label in time.get_xticklabels()} == labels
        assert (time.lines[-1].get_ydata()[-1], variance.lines[-1].get_ydata()[-1]) == pytest.approx(
            (ratio, 1)
        )
    results.write(tmp_path / "out/report.html")
    page = (tmp_path / "out/report.html").read_text()
    assert 'href="../html/index.html"' in page
    assert "600 ± " in page  # the tables are those of the latest commit and libraries


def test_a_fault_in_an_environment_that_the_page_does_not_show_is_still_an_alarm(tmp_path, measured):
    doubled = {
        where: [row | {"value": 2 * row["value"]} if row["metric"] == "variance" else row for row in rows]
        for where, rows in measured.items()
    }
    save(tmp_path, doubled, jax="0.9.1")
    save(tmp_path, measured)
    text = " ".join(str(load_results(tmp_path)).split())
    assert "A proved bound is exceeded" in text and "another environment: box, python 3.11, jax 0.9.1" in text
