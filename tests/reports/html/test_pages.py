"""What the report concludes from a table."""

import re

import pytest
from pages import SMALL, measured, timings
from timings import timed_rows

from gradnoise.datasets.errors import options_spelled
from gradnoise.reports import Results
from gradnoise.reports.cli import FLAGS
from gradnoise.reports.html.answers import answers
from gradnoise.reports.html.content import Statement
from gradnoise.reports.html.findings import findings, notices
from gradnoise.reports.html.rankings import ranking
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.bound_checks import brackets, exceeded_bounds
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table
from gradnoise.reports.studies import BUILT_IN
from gradnoise.reports.studies.reading import read_study
from gradnoise.reports.wording import heavy_tails_warning


def text(rows):
    """All that the page says in sentences, in its order."""
    table = make_table(rows)
    views = [*sweep_views(table)]
    alarms, others = ([each for each in notices(table) if each.alarm == kind] for kind in (True, False))
    folded = [each for topic in findings(table, views).values() for each in topic]
    said = [*alarms, *(Statement(each.headline, each.text) for each in answers(views)), *others, *folded]
    return "\n".join(" ".join([each.headline, each.text, *each.details]) for each in said)


@pytest.mark.parametrize(("load", "warned"), [(0.05, False), (0.5, True)])
def test_a_busy_machine_is_named_and_gives_no_winner(load, warned):
    said = text(timings({(2, "numpy"): 1.0, (2, "jax"): 1.5}, load=load))
    assert said.startswith("The machine was busy" if warned else "Use NumPy.")
    assert ("Use NumPy" in said) != warned


def test_a_backend_that_was_absent_has_not_lost():
    present = timings({(2, "numpy"): 3.0, (2, "jax"): 1.0, (2, "torch"): 9.0})
    two = {(d, name): step for d in (4, 8, 12) for name, step in (("numpy", 1.0), ("torch", 9.0))}
    said = text(present + timings(two, sweep="Without JAX"))
    assert said.startswith("Use JAX.") and "leaves out 3 settings in which other backends" in said


def test_a_leader_that_is_behind_a_tie_of_the_others_is_not_said_to_share_it():
    jax = {2: 0.2, 4: 0.2, 8: 0.2, 512: 4.0}
    said = text(
        timings(
            {(d, name): 1.0 for d in jax for name in ("numpy", "torch")} | {(d, "jax"): jax[d] for d in jax}
        )
    )
    assert said.startswith("Use JAX for most problems.") and "It was beaten in 1, with d = 512" in said


def test_a_step_with_no_optimiser_is_kept_apart_from_a_training_step():
    def rows(task, seconds):
        cells = [
            Cell(task, Config("synthetic", backend=name), "Both", "backend", ("backend",)) for name in seconds
        ]
        return timed_rows(lambda name, *_: seconds[name], cells)

    training, bare = rows("time", {"numpy": 1.0, "jax": 3.0}), rows("loop", {"numpy": 0.5, "jax": 0.1})
    assert text(bare).startswith("Use JAX. A step with no optimiser takes")
    assert text(bare + training).startswith("Use NumPy. A training step takes")
    assert [len(view.metric("step_seconds")) for view in sweep_views(make_table(bare + training))] == [2, 2]


def test_the_draws_of_the_output_check_make_no_contest_of_their_own():
    cells = [
        Cell("time", Config("synthetic", backend=name, draws=draws), "Draws", "draws", ("draws", "backend"))
        for draws in (4096, 16384)
        for name in ("numpy", "jax")
    ]
    rows = timed_rows(lambda name, *_: len(name), cells)
    rows = [row | {"draws": 256} if row["metric"] == "output_bias_z" else row for row in rows]
    assert "in 2 of 2 settings" in text(rows)


def test_results_in_which_every_cell_failed_still_make_a_page(tmp_path):
    rows = Cell("variance", Config("synthetic"), "Lost", "dim", ()).failed("It crashed.")
    Results("Lost", "", make_table(rows)).write(tmp_path / "page.html")
    assert "It crashed." in (tmp_path / "page.html").read_text()


def test_the_quoted_variance_names_its_setting_and_mixes_no_estimators():
    problem = {"data": "synthetic", "rows": 50, "dim": 2, "batch_size": 8}
    start, fit = {"name": "Start", "estimator": "score"}, {"name": "Fit", "estimator": "stl", "at": "fit"}
    headline = text(measured(problem | start, problem | fit)).splitlines()[0]
    assert headline.startswith("On synthetic, d = 2, score, the variance is") and "at the fit" not in headline


def test_the_start_and_the_fit_are_compared_across_sweeps():
    problem = {"data": "breast-cancer", "family": "diagonal", "particles": [1, 2]}
    said = text(measured(problem | {"name": "Start"}, problem | {"name": "Fit", "at": "fit"}))
    assert said.startswith("The stage of the fit changes the variance most")


def test_a_quick_run_says_so_wherever_it_is_shown():
    study = read_study({**SMALL, "data": "quadratic", "dim": 2}, quick=True)
    rows = [row for cell in study.cells() for row in execute(cell)]
    results = Results(study.title, study.description, make_table(rows))
    assert "quick run" in str(results) and "quick run" in results._repr_html_()


def test_equal_numbers_of_wins_name_no_leader():
    said = text(timings({(2, "numpy"): 3.0, (2, "jax"): 1.0, (4, "numpy"): 1.0, (4, "jax"): 3.0}))
    assert said.startswith("It depends on the problem. ")


def test_an_estimator_does_not_win_where_it_had_no_rival():
    rivals = {"estimator": ["stl", "reparam"], "base": ["uniform", "gaussian"]}  # stl refuses a uniform base
    said = text(measured({"name": "Rivals", "data": "quadratic", "dim": 2, "at": "fit", **rivals}))
    assert said.startswith("stl had the least variance.")


def test_the_widest_bracket_is_rounded_up():
    rows = measured({"name": "Start", "data": "synthetic", "dim": 4, "rows": 200})
    (bracket,) = brackets(make_table(rows)).itertuples()
    stated = float(re.search(r"at most ([\d.e-]+)% above the floor", text(rows))[1]) / 100
    assert 0 < bracket.ceiling / bracket.floor - 1 <= stated < 1.1 * (bracket.ceiling / bracket.floor - 1)


def test_single_calls_timed_one_after_another_name_no_winner():
    cells = [
        Cell("time", Config("synthetic", backend=name), "Time", "backend", ("backend",))
        for name in ("numpy", "jax")
    ]
    rows = [
        row
        for i, cell in enumerate(cells)
        for row in cell.rows([{"metric": "gradient_seconds", "value": 9**i, "se": 0.01}])
    ]
    assert text(rows).startswith("These results cannot say.")


def test_one_slow_spell_does_not_decide_a_ranking():
    sweep = {"data": "synthetic", "estimator": ["reparam", "stl"], "at": ["start", "midway", "fit"]}
    cells = read_study({**SMALL, **sweep, "measure": ["variance", "time"]}).cells()
    assert [cell.config.at for cell in cells[6:]] == ["start", "start", "midway", "midway", "fit", "fit"]
    seconds = iter([1.0, 2.0, 1.0, 2.0, 4.0, 2.0])
    rows = [row for cell in cells[:6] for row in execute(cell)]
    for cell in cells[6:]:
        rows += cell.rows([{"metric": "gradient_seconds", "value": next(seconds), "se": 0.03}])
    ranked, _ = ranking(next(sweep_views(make_table(rows))))
    assert list(ranked.seconds) == [1, 1, 1, 2, 2, 2]
    assert list(ranked.seconds_se) == pytest.approx([1] * 3 + [0.03 / 3**0.5] * 3)


def test_the_answer_and_its_map_say_who_wins_where():
    jax = {2: 2e-5, 4: 2.5e-5, 8: 5e-5, 32: 1.05e-4, 64: 3e-4}
    rows = timings({(d, name): jax[d] if name == "jax" else 1e-4 for d in jax for name in ("numpy", "jax")})
    (answer,) = answers([*sweep_views(make_table(rows))])
    assert answer.headline == "Use JAX for most long fits, and NumPy for a fit of under about 10,000 steps."
    assert (
        "in 3 of 5 settings, typically by 4 times. "
        "It was beaten in 1, with d = 64. NumPy won 1. The best were the same" in answer.text
    )
    figure = answer.draw()
    texts = [label.get_text() for label in figure.axes[0].texts]
    tiles = dict(zip(texts[1::2], texts[::2], strict=True))
    assert tiles == {"2": "5×", "4": "4×", "8": "2×", "32": "=", "64": "3×"}
    legend = {
        patch.get_facecolor(): name.get_text()
        for patch, name in zip(figure.legends[0].get_patches(), figure.legends[0].get_texts(), strict=True)
    }
    winners = [legend[tile.get_facecolor()] for tile in figure.axes[0].patches]
    assert winners == ["JAX", "JAX", "JAX", "the same (=)", "NumPy"]


def test_the_drivers_are_ranked_by_what_they_do_to_the_exact_variance():
    problem = {"data": "synthetic", "model": "linear", "rows": 50, "draws": 20_000}
    rows = measured(
        problem | {"name": "a", "base": ["gaussian", "uniform"]},
        problem | {"name": "b", "particles": [1, 100]},
    )
    said = text(rows)
    factor = re.search(r"The number of particles changes the variance most, typically by (\d+)×", said)[1]
    assert 90 <= int(factor) <= 110 and "Next comes the base distribution (1" in said


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_quick_run_says_that_it_is_one(name):
    assert read_study(name, quick=True).description.startswith("This is a quick run")
    assert "quick" not in read_study(name).description


@pytest.mark.parametrize("factor", [1.5, 1 / 1.5])
def test_a_bound_exceeded_from_either_side_leads_the_page(factor):
    rows = measured({"data": "quadratic", "draws": 20_000})
    assert "No proved bound is exceeded" in text(rows)
    wrong = [row | {"value": factor * row["value"]} if row["metric"] == "variance" else row for row in rows]
    assert set(exceeded_bounds(make_table(wrong)).name) == (
        {"matrix", "matrix-published", "local-ceiling", "series-ceiling"}
        if factor > 1
        else {"worst-case", "local-floor", "series-floor"}
    )
    assert text(wrong).startswith("A proved bound is exceeded")


def test_the_papers_counterexample_is_reported_as_an_unproved_bound_failing():
    said = text([row for cell in read_study("paper", quick=True).sweeps[-1].cells() for row in execute(cell)])
    assert "An unproved bound fails" in said
    assert "matrix-published on the squared norm is 23.61" in said
    assert "No proved bound is exceeded" in said


def test_data_that_cannot_be_had_is_listed(monkeypatch, tmp_path):
    monkeypatch.delenv("GRADNOISE_DATA", raising=False)
    monkeypatch.setenv("GRADNOISE_CACHE", str(tmp_path))
    rows = measured({"data": ["diabetes", "sonar"], "prior_variance": 3})
    assert "There are no results for sonar" in text(rows)
    assert "sonar_scale" in rows[-1]["note"]


def test_a_headline_ratio_never_averages_cells():
    sweep = {"data": "synthetic", "rows": 30, "dim": 3, "at": "fit", "draws": 128}
    apart = [
        re.search(r"÷ local-floor is (\S+) on", text(measured(sweep | {"prior_variance": v})))[1]
        for v in (0.01, 100)
    ]
    assert f"is {apart[0]} to {apart[1]} on synthetic" in text(
        measured(sweep | {"prior_variance": [0.01, 100]})
    )


@pytest.mark.parametrize(("cells", "folded"), [(3, False), (4, True)])
def test_cells_with_heavy_tails_are_named_and_a_long_list_is_folded(cells, folded, tmp_path):
    rows = measured({"data": "quadratic", "base": "student-t:4.01", "dim": list(range(2, 2 + cells))})
    Results("Tails", "", make_table(rows)).write(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    notice = page.partition(f"heavy tails in {cells} cells")[2].partition("</div>")[0]
    assert (notice.count("<li>"), "<details>" in notice) == (cells, folded)


def test_the_page_says_what_the_papers_bounds_lose():
    said = text(measured({"data": "breast-cancer", "at": "fit"}))
    assert "breast-cancer: the matrix bound is 3,300 times the true variance" in said
    assert "The linear part makes up 90%" in said


def test_a_stored_warning_of_heavy_tails_is_not_repeated_however_it_spells_its_option():
    with options_spelled(FLAGS):
        from_command_line = heavy_tails_warning()
    notes = [from_command_line, heavy_tails_warning(), "Something else."]
    rows = measured({"name": "Any", "data": "quadratic", "dim": 2, "measure": "variance"})
    rows += [rows[0] | {"metric": "warning", "note": note} for note in notes]
    (warned,) = (each for each in notices(make_table(rows)) if each.headline == "Warnings.")
    assert warned.details == ["Something else."]
