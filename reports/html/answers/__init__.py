"""The questions that a page answers on its first screen, one to a file. Every sentence is computed."""

from ..content import Answer
from ..sweeps import SweepView
from .backends import which_backend
from .estimators import which_estimator
from .noise import how_noisy
from .peers import against_the_peers
from .quality import fit_quality
from .svi import which_loss
from .theory import does_theory_hold


def answers(views: list[SweepView]) -> list[Answer]:
    """Those that these sweeps can answer, with the ones that they are most about first."""
    losses, views = [which_loss(view) for view in views if view.is_svi], [x for x in views if not x.is_svi]
    backend, estimator, theory = which_backend(views), which_estimator(views), does_theory_hold(views)
    noise = how_noisy([view for view in views if not view.is_ranking])
    about_rivals = not noise or 2 * sum(view.is_ranking for view in views) >= len(views) > 2
    ordered = [estimator, backend, theory, noise] if about_rivals else [backend, noise, theory, estimator]
    if quality := fit_quality(views):
        ordered = [*quality, estimator, backend, noise, theory]
    return [*filter(None, [*losses, *ordered]), *against_the_peers(views)]
