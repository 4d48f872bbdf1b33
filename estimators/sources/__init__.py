"""Everything that gradnoise measures is a source of gradients, which can be profiled, timed or trained with.

A built-in estimator on a backend is one kind of source. To add another kind, write a `Source` subclass and
give it to users as an `ExternalEstimator`, as finished.py does.
"""

from ..backends.backend import Backend
from ..setup import Setup
from .rule import RuleSource
from .source import ExternalEstimator, Source


def source_for(setup: Setup, backend: Backend) -> Source:
    """Return the source of a setup's gradients. An external estimator takes only the dtype and the device."""
    if isinstance(setup.estimator, ExternalEstimator):
        return setup.estimator.source(setup, setup.estimator.backend_like(backend))
    return RuleSource(setup, backend)
