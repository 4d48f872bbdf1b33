"""Which figures a sweep gets. It follows from what was measured and what was varied."""

from collections.abc import Iterator

from ..rankings import is_ranking
from ..views import View
from .axes import XAxis
from .costs import COSTS, cost_plate, start_plate
from .estimators import ranking_plates
from .style import Plate
from .variance import bounds_plate, series_plate, trajectory_plates


def compares_schemes(view: View) -> bool:
    return view.axis == "at" and view.rows.sampling.nunique() > 2


def sweep_plates(view: View) -> Iterator[Plate]:
    metrics = set(view.rows.metric)
    if is_ranking(view):
        yield from ranking_plates(view)
    elif "variance" in metrics:
        if compares_schemes(view):
            yield series_plate(view, "variance", ["sampling"])
        elif view.axis == "at" and XAxis("at", view.rows).ordered:
            yield from trajectory_plates(view)
        else:
            yield bounds_plate(view)
    elif "elbo" in metrics and view.axis == "at":  # lines share a panel only if they share a posterior
        yield series_plate(
            view, "elbo", [name for name in view.swept if name in ("rescale", "family", "base")]
        )
    costs = [metric for metric in COSTS if metric in metrics]
    for metric in costs:
        if not (is_ranking(view) and metric == "gradient_seconds"):
            alone = len(costs) == 1 and "variance" not in metrics
            yield cost_plate(view, metric, view.name if alone else f"{view.name}: {COSTS[metric][0]}")
    if "import_seconds" in metrics:
        yield start_plate(view)
