"""How the report and its figures are drawn, and how it looks in a browser."""

import base64
import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from pages import measured, timings
from playwright.sync_api import sync_playwright
from support import colliding_ticks

from gradnoise.estimators.variational.bases import BASES
from gradnoise.reports import Results
from gradnoise.reports.html.backend_wording import backend_title
from gradnoise.reports.html.figures.axes import XAxis
from gradnoise.reports.html.figures.pictures import ratio_chart
from gradnoise.reports.html.figures.style import BACKEND_COLOURS
from gradnoise.reports.results.bound_checks import bound_ratios, tightest
from gradnoise.reports.results.table import make_table, to_csv

pytestmark = pytest.mark.slow

HOSTILE = ["<script>alert(1)", "$x_1^$", "=1+1"]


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
        "answers",
        "backends",
        "noise",
        "estimators",
        "run",
    ]
    assert page.locator("details[open]").count() == 0
    bottoms = page.locator("#answers article img").evaluate_all(
        "all => all.map(i => i.getBoundingClientRect().bottom)"
    )
    assert len(bottoms) == 3 and (width < 1000 or max(bottoms) <= 800)  # the three answers fit one screen
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    scales = page.locator("img").evaluate_all("all => all.map(i => i.width / i.naturalWidth)")
    assert len(scales) == len(results.figures())
    assert min(scales) > 0.8  # drawn, and at a size that can be read
    assert page.content().count("two standard errors, and may be hidden") == 1
    assert (page.locator("script").count(), page.locator("h1").inner_text()) == (0, HOSTILE[0])
    assert "has no density" in page.locator("#run").inner_text()

    link = page.locator("a[download]").get_attribute("href")
    table = pd.read_csv(io.BytesIO(base64.b64decode(link.partition(",")[2])))
    assert table.value.to_numpy() == pytest.approx(results.table.value.to_numpy(), nan_ok=True)
    assert "'=1+1" in set(table.sweep)


def test_figures_have_labelled_axes_and_each_backend_its_colour(results):
    figures = {title: figure for title, figure in results.figures().items() if not title.endswith("?")}
    assert all(ax.get_xlabel() and ax.get_ylabel() for figure in figures.values() for ax in figure.axes)
    legend = figures["Time"].legends[0]
    colours = {
        t.get_text(): to_hex(h.get_color()) for t, h in zip(legend.texts, legend.legend_handles, strict=True)
    }
    assert colours == {backend_title(name): BACKEND_COLOURS[name] for name in ("torch", "numpy", "jax")}
    drawn = {
        to_hex(line.get_color()): line.get_ydata()[0]
        for line in figures["Time"].axes[0].lines
        if line.get_linestyle() == "-"
    }
    assert drawn[BACKEND_COLOURS["jax"]] == pytest.approx(6e-5 * (1.1 * 1.2) ** (1 / 3))


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("svg", b"<?xml")])
def test_figures_can_be_saved(results, tmp_path, kind, start):
    few = Results("", "", results.table[results.table.sweep.isin(HOSTILE[1:])])
    saved = [path.read_bytes().startswith(start) for path in few.save_figures(tmp_path, kind)]
    assert saved == [True] * len(few.figures()) and len(saved) >= 3


def test_csv_text_is_never_a_formula_and_numbers_stay_numbers():
    table = pd.DataFrame({"note": ["=1+1", "+a", "-b", "@c", " =d", "e"], "value": [-1.5] * 6})
    assert to_csv(table).split("\n")[1:7] == [
        f"{cell},-1.5" for cell in ("'=1+1", "'+a", "'-b", "'@c", "' =d", "e")
    ]


def test_a_variance_figure_has_the_measurement_the_proved_range_and_the_papers_two_bounds():
    rows = measured({"name": "a", "data": "synthetic", "rows": 30, "dim": [3, 5]})
    figure = Results("", "", make_table(rows)).figures()["a"]
    labels = [
        "measured",
        "the tightest proved range",
        "the paper's upper bound",
        "worst case over all targets",
    ]
    assert [each.get_text() for each in figure.legends[0].texts] == labels
    values = make_table(rows).query("of == 'variance'").pivot_table("value", "dim", "name")
    ends = np.unique(figure.axes[0].patches[0].get_xy()[:, 1])
    assert ends == pytest.approx(np.sort([*values["series-floor"], *values["series-ceiling"]]), rel=1e-12)
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx(values["matrix-published"].to_numpy())


@pytest.mark.parametrize("other", [{"dim": [2, 8]}, {"family": ["dense", "diagonal"]}])
@pytest.mark.parametrize("rivals_first", [True, False])
def test_rivals_share_their_axes_whatever_the_order_of_the_keys(other, rivals_first):
    rivals = {"estimator": ["reparam", "score"]}
    rows = measured({"name": "a", "data": "quadratic"} | (rivals | other if rivals_first else other | rivals))
    figure = Results("", "", make_table(rows)).figures()["a: variance"]
    assert [[tick.get_text() for tick in ax.get_xticklabels()] for ax in figure.axes] == [
        ["reparam", "score"]
    ] * 2
    assert "dim" in other or figure.axes[0].get_ylim() == figure.axes[1].get_ylim()


def test_no_tick_labels_collide(results):
    crowded = measured(
        {
            "name": "Crowded",
            "data": "quadratic",
            "dim": [*range(20, 32)],
            "family": ["dense", "triangular", "diagonal"],
            "draws": 16,
        }
    )
    for source in (results, Results("", "", make_table(crowded))):
        for title, figure in source.figures().items():
            assert colliding_ticks(figure) == [], title


@pytest.mark.parametrize("rows", [3, 6, 7, 12])
def test_a_median_covers_no_dot_and_stays_in_its_picture(rows):
    figure = ratio_chart({f"row {row}": [25_000.0] for row in range(rows)}, "ratio")
    (ax,), renderer = figure.axes, FigureCanvasAgg(figure).get_renderer()
    dots = ax.transData.transform([(25_000, row) for row in range(rows)])
    assert len(ax.texts) == rows
    for box in (text.get_window_extent(renderer) for text in ax.texts):
        assert not box.padded(2).count_contains(dots) and box.x1 < figure.bbox.x1


def test_results_print_briefly_and_display_their_answers(results):
    assert len(repr(results)) < 80 and len(str(results).splitlines()) < 30
    assert results._repr_html_().count("<img") == 3 and "<script" not in results._repr_html_()


def test_long_names_keep_the_ends_that_tell_them_apart():
    names = [f"a_long_name_for_a_file_of_models.py:{name}" for name in ("small", "hierarchical")]
    axis = XAxis("data", pd.DataFrame({"data": names}))
    assert list(axis.ticks.values()) == ["a_long_nam…dels.py:small", "a_long_nam…:hierarchical"]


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
    titles = Results("", "", make_table(measured(sweep | {"measure": ["variance", "elbo"]}))).figures()
    assert len([title for title in titles if title.endswith("d = 3)")]) == 2


def test_a_linear_regressions_band_is_its_exact_variance_for_every_base():
    sweep = {"name": "a", "data": "diabetes", "estimator": "energy", "family": "triangular", "at": "fit"}
    table = make_table(measured(sweep | {"base": [*BASES]}))
    bands = [patch.get_xy()[:4, 1] for patch in Results("", "", table).figures()["a"].axes[0].patches]
    exact = table.query("metric == 'exact' and of == 'variance'").value
    assert np.array(bands) == pytest.approx(np.repeat(exact.to_numpy()[:, None], 4, axis=1))
    ratios = bound_ratios(table)
    assert [*tightest(ratios, "lower").value] == pytest.approx([*tightest(ratios, "upper").value[::-1]])


def test_each_rival_with_a_bracket_has_its_band():
    table = make_table(
        measured({"name": "a", "data": "breast-cancer", "estimator": ["score", "stl", "price"]})
    )
    bands = [patch.get_xy() for patch in Results("", "", table).figures()["a: variance"].axes[0].patches]
    floors = table.query("name == 'series-floor' and of == 'variance'").value
    assert [(band[:4, 0].mean(), band[:, 1].min()) for band in bands] == [*zip([1, 2], floors, strict=True)]
