"""The report: what it concludes from a table, and how it looks in a browser."""

import base64
import io
import os
import re
import shutil

import pandas as pd
import pytest
from matplotlib.colors import to_hex
from playwright.sync_api import sync_playwright

from gradnoise.reports import Results
from gradnoise.reports.html.figures.style import BACKEND_COLOURS
from gradnoise.reports.html.findings import findings
from gradnoise.reports.html.rankings import ranking
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.bound_checks import exceeded_bounds
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table, to_csv
from gradnoise.reports.studies.reading import read_study

HOSTILE = ["<script>alert(1)", "$x_1^$", "=1+1"]
SMALL = {"backend": "numpy", "draws": 2048, "measure": "variance"}


def measured(*sweeps):
    return [row for cell in read_study({**SMALL, "sweep": list(sweeps)}).cells() for row in execute(cell)]


def timings(seconds, sweep="Time"):
    """Rows for {(d, backend): seconds}, each with an error of 1%."""
    cells = {
        key: Cell("time", Config("synthetic", dim=key[0], backend=key[1]), sweep, "dim", ("dim", "backend"))
        for key in seconds
    }
    return [
        row
        for key, value in seconds.items()
        for row in cells[key].rows([{"metric": "gradient_seconds", "value": value, "se": value / 100}])
    ]


def text(rows):
    return "\n".join(" ".join([f.headline, f.text, *f.details]) for f in findings(make_table(rows)))


@pytest.mark.parametrize(("slow", "warned"), [(1.05, False), (1.8, True)])
def test_a_machine_whose_speed_varies_is_named_beside_the_winner(slow, warned):
    rows = timings({(2, "numpy"): 1.0, (2, "jax"): 1.5})
    rows = [row | {"samples": [row["value"]] * 8 + [row["value"] * slow] * 3} for row in rows]
    assert ("speed varied by 1.8×" in text(rows)) == ("speed varied" in text(rows)) == warned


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


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name in HOSTILE:
        frame = pd.DataFrame(
            {HOSTILE[0]: [1.0, -1, 2, 0.5], HOSTILE[1]: [0.5, 1, -1, 2], "=1+1": [0, 1, 1, 0]}
        )
        frame.to_csv(folder / f"{name}.csv", index=False)
    steps = ["step:1", "step:10", "fit"]
    small = {"data": "synthetic", "rows": 20, "dim": 3}
    rows = measured(
        {
            "name": HOSTILE[0],
            "base": ["gaussian", "rademacher"],
            "data": [str(folder / f"{n}.csv") for n in HOSTILE],
        },
        {"name": HOSTILE[2], "dim": [2, 4], "data": "quadratic"},
        {"name": "Fit", "at": steps, **small, "measure": ["variance", "elbo"]},
        {"name": "Schemes", "at": steps, **small, "sampling": ["uniform", "optimal-matrix", "full"]},
        {"name": "Rescaling", "at": steps, **small, "rescale": [False, True], "measure": "elbo"},
        {
            "name": HOSTILE[1],
            "estimator": ["reparam", "taylor"],
            "data": "quadratic",
            "measure": ["variance", "time"],
        },
    )
    rows += timings(
        {(d, name): d * 1e-5 * (i + 1) for d in (2, 8) for i, name in enumerate(("torch", "numpy", "jax"))}
    )
    return Results(HOSTILE[0], HOSTILE[1], make_table(rows))


@pytest.fixture(scope="module")
def browser():
    found = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    program = os.environ.get("CHROMIUM") or next(filter(None, found), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def page_file(results, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "report.html"
    results.write(path)
    return path


@pytest.mark.parametrize("width", [1280, 375])
def test_the_page_opens_offline_and_fits_the_window(browser, page_file, results, width):
    page = browser.new_context(viewport={"width": width, "height": 800}, offline=True).new_page()
    events = []
    page.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    for kind in ("pageerror", "dialog", "console"):
        page.on(kind, lambda event: events.append(event))
    page.goto(page_file.as_uri())
    assert events == [page_file.as_uri()]
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator("section").evaluate_all("all => all.map(s => s.id)") == [
        "findings",
        "figures",
        "tables",
        "skipped",
        "machine",
    ]
    scales = page.locator("figure img").evaluate_all("all => all.map(i => i.width / i.naturalWidth)")
    assert len(scales) == len(results.figures()) == page.locator("figcaption").count() == 8
    assert min(scales) > 0.85  # drawn, and at a size that can be read
    assert (page.locator("script").count(), page.locator("h1").inner_text()) == (0, HOSTILE[0])
    assert "has no density" in page.locator("#skipped").inner_text()

    link = page.locator("a[download]").get_attribute("href")
    table = pd.read_csv(io.BytesIO(base64.b64decode(link.partition(",")[2])))
    assert table.value.to_numpy() == pytest.approx(results.table.value.to_numpy(), nan_ok=True)
    assert "'=1+1" in set(table.sweep)


def test_figures_have_labelled_axes_and_each_backend_its_colour(results):
    figures = results.figures()
    assert all(ax.get_xlabel() and ax.get_ylabel() for figure in figures.values() for ax in figure.axes)
    legend = figures["Time"].legends[0]
    colours = {
        t.get_text(): to_hex(h.get_color()) for t, h in zip(legend.texts, legend.legend_handles, strict=True)
    }
    assert colours == {name: BACKEND_COLOURS[name] for name in ("torch", "numpy", "jax")}
    drawn = {
        to_hex(line.get_color()): line.get_ydata()[0]
        for line in figures["Time"].axes[0].lines
        if line.get_linestyle() == "-"
    }
    assert drawn[BACKEND_COLOURS["jax"]] == pytest.approx(6e-5)


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_figures_can_be_saved(results, tmp_path, kind, start):
    few = Results("", "", results.table[results.table.sweep.isin(HOSTILE[1:])])
    assert [path.read_bytes().startswith(start) for path in few.save_figures(tmp_path, kind)] == [True] * 3


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers():
    table = pd.DataFrame({"note": ["=1+1", "+a", "-b", "@c", " =d", "e"], "value": [-1.5] * 6})
    assert to_csv(table).split("\n")[1:7] == [
        f"{cell},-1.5" for cell in ("'=1+1", "'+a", "'-b", "'@c", "' =d", "e")
    ]


def test_the_fastest_backend_is_named_and_ties_are_ties():
    said = text(
        timings(
            {
                (2, "numpy"): 1,
                (2, "jax"): 3,
                (8, "numpy"): 1,
                (8, "jax"): 1.05,
                (32, "numpy"): 4,
                (32, "jax"): 2,
            }
        )
    )
    assert "numpy (by 3×) at d = 2; jax and numpy tie at d = 8; jax (by 2×) at d = 32." in said


@pytest.mark.parametrize("factor", [1.5, 1 / 1.5])
def test_a_bound_exceeded_from_either_side_leads_the_page(factor):
    rows = measured({"data": "quadratic", "draws": 20_000})
    assert "No proved bound is exceeded" in text(rows)
    wrong = [row | {"value": factor * row["value"]} if row["metric"] == "variance" else row for row in rows]
    assert set(exceeded_bounds(make_table(wrong)).name) == (
        {"matrix", "matrix-published"} if factor > 1 else {"worst-case"}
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
        re.search(r"local-floor is (\S+) on", text(measured(sweep | {"prior_variance": v})))[1]
        for v in (0.01, 100)
    ]
    assert f"is {apart[0]} to {apart[1]} on synthetic" in text(
        measured(sweep | {"prior_variance": [0.01, 100]})
    )


def test_each_posterior_has_its_own_elbo_panel():
    sweep = {
        "data": "synthetic",
        "rows": 30,
        "dim": 3,
        "at": ["step:1", "step:10", "fit"],
        "prior_variance": [0.01, 100],
    }
    (figure,) = Results("", "", make_table(measured(sweep | {"measure": "elbo"}))).figures().values()
    assert [ax.get_title() for ax in figure.axes] == ["prior variance 0.01", "prior variance 100"]
    assert (
        len(Results("", "", make_table(measured(sweep | {"measure": ["variance", "elbo"]}))).figures()) == 2
    )
