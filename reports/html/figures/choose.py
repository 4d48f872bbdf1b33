"""Which figures a sweep gets. It follows from what was measured and what was varied."""

from collections.abc import Iterator

from ..content import CaptionedFigure
from ..rankings import is_ranking
from ..sweeps import COSTS, SweepView
from .axes import XAxis
from .costs import cost_figure, start_figure
from .estimators import ranking_figures
from .variance import bounds_figure, series_figure, trajectory_figures


def sweep_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    metrics = set(view.rows.metric)
    if is_ranking(view):
        yield from ranking_figures(view)
    elif "variance" in metrics:
        if view.compares_schemes:
            yield series_figure(view, "variance", ["sampling"])
        elif view.axis == "at" and XAxis("at", view.rows).ordered:
            yield from trajectory_figures(view)
        else:
            yield bounds_figure(view)
    elif "elbo" in metrics and view.axis == "at":  # lines share a panel only if they share a posterior
        yield series_figure(
            view, "elbo", [name for name in view.swept if name in ("rescale", "family", "base")]
        )
    costs = [metric for metric in COSTS if metric in metrics]
    for metric in costs:
        if not (is_ranking(view) and metric == "gradient_seconds"):
            alone = len(costs) == 1 and "variance" not in metrics
            yield cost_figure(view, metric, view.name if alone else f"{view.name}: {COSTS[metric][0]}")
    if "import_seconds" in metrics:
        yield start_figure(view)
