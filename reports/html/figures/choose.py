"""Which figures a sweep gets. It follows from what was measured and what was varied."""

from collections.abc import Iterator

from ..content import CaptionedFigure
from ..rankings import signal_to_noise
from ..sweeps import COSTS, SweepView, cost_topic
from .accuracy import accuracy_figure
from .axes import XAxis
from .costs import compiling_figure, cost_figure, start_figure
from .estimators import ranking_figures, signal_figure, training_figure
from .variance import bounds_figures, series_figure, trajectory_figures


def sweep_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    topic = "estimators" if view.is_ranking else "noise"
    yield from (figure._replace(topic=topic) for figure in _variance_figures(view))
    if len(view.metric("pareto_k", "sd_ratio")):
        yield accuracy_figure(view)._replace(topic="accuracy")
    if len(view.metric("training_gap")):
        yield training_figure(view)._replace(topic="estimators", essential=True)
    yield from _cost_figures(view)


def _variance_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    metrics, axis = set(view.rows.metric), XAxis(view.axis, view.rows)
    if view.is_ranking:
        by_particles = view.axis == "particles" and axis.ordered and not view.is_about_the_elbo
        if by_particles and len(signal_to_noise(view)):
            yield signal_figure(view)._replace(essential=True)
        elif axis.ordered:
            yield series_figure(view, "variance", view.rivals)
        yield from (figure._replace(detail=by_particles) for figure in ranking_figures(view))
    elif "variance" in metrics:
        if view.compares_schemes:
            yield series_figure(view, "variance", ["sampling"])
        elif view.axis == "at" and axis.ordered:
            yield from trajectory_figures(view)
        else:
            yield from bounds_figures(view)
    elif "elbo" in metrics and view.axis == "at":  # lines share a panel only if they share a posterior
        yield series_figure(
            view, "elbo", [name for name in view.swept if name in ("rescale", "family", "base")]
        )


def _cost_figures(view: SweepView) -> Iterator[CaptionedFigure]:
    """The first has the sweep's own name, unless a figure of its variance has."""
    metrics = set(view.rows.metric)
    if len(view.contests) == 1 and view.contests[0].verdict.best.first_step:
        figure = compiling_figure(view.contests[0].verdict)
        yield figure._replace(title=f"{view.name}: when compiling pays", topic="backends")
    for place, metric in enumerate(metric for metric in COSTS if metric in metrics):
        own_name = (
            place == 0 and "variance" not in metrics and (metric, view.is_peers) != ("step_seconds", True)
        )
        figure = cost_figure(view, metric, view.name if own_name else f"{view.name}: {COSTS[metric][0]}")
        yield figure._replace(
            topic=cost_topic(view, metric),
            detail=view.is_ranking or (place > 0 and not view.is_peers),
            essential=metric == "step_seconds" and view.axis in {"dim", "base", "sampling"} & {*view.swept},
        )
    if "import_seconds" in metrics:
        yield start_figure(view)._replace(topic="backends", detail=True)
