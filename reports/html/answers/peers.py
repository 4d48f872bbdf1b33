"""Is gradnoise as fast as the other libraries?"""

import statistics
from collections.abc import Iterator

from ...results.schema import OURS
from ...wording import number
from .. import figures
from ..content import Answer
from ..sweeps import SweepView

SAME_FRAMEWORK = {
    "NumPyro": "jax",
    "BlackJAX": "jax",
    "plain JAX": "jax",
    "Pyro": "torch",
    "plain PyTorch": "torch",
}
QUESTIONS = {
    "draw_seconds": "Does gradnoise profile as fast as the other libraries?",
    "step_seconds": "Is a step in a loop as fast as theirs?",
    "gradient_seconds": "Is a single call as fast as theirs?",
}


def against_the_peers(views: list[SweepView]) -> Iterator[Answer]:
    for metric, question in QUESTIONS.items():
        cells = [
            _ratios(dict(zip(rows.name, rows.value, strict=True)))
            for view in views
            if view.is_peers
            for _, rows in view.metric(metric).groupby("cell", sort=False)
        ]
        if fullest := max(cells, key=len, default=None):
            # Every peer's median is over the same problems. A user's NumPyro model has only one peer.
            shared = [cell for cell in cells if cell.keys() == fullest.keys()]
            ratios = {peer: [cell[peer] for cell in shared] for peer in fullest}
            yield _answer(question, ratios, metric == "draw_seconds")


def _ratios(seconds: dict[str, float]) -> dict[str, float]:
    """Each peer's time ÷ ours, on one problem."""
    return {
        peer: seconds[peer] / ours
        for peer, backend in SAME_FRAMEWORK.items()
        if peer in seconds and (ours := seconds.get(OURS, seconds.get(backend)))
    }


def _answer(question: str, ratios: dict[str, list[float]], profiling: bool) -> Answer:
    medians = {peer: statistics.median(own) for peer, own in ratios.items()}
    nearest, furthest = min(medians, key=medians.__getitem__), max(medians, key=medians.__getitem__)
    headline = (
        f"The others take from {number(medians[nearest], 2)} times as long ({nearest}) "
        f"to {number(medians[furthest], 2)} times ({furthest})."
    )
    text = (
        "Each is set against our fastest backend."
        if profiling
        else "Each is set against our backend in its own framework."
    )
    if (count := len(ratios[nearest])) > 1:
        text += f" These are medians over {count} problems."
    text += " A difference under about a quarter may be chance."
    return Answer("peers", question, headline, text, lambda: figures.ratio_chart(ratios, "their time ÷ ours"))
