"""The ways to reduce a source's gradients to their sums. All of them give the same sums, to rounding."""

from ...sources.rule import RuleSource
from ...sources.source import Source
from ...sources.svi import SviSource
from .compiled import CompiledReducer
from .plain import PlainReducer, RunningReducer
from .reducer import Reducer
from .svi import SviReducer


def usual_reducer(source: Source) -> Reducer:
    """Return the reducer that suits a source, short of those that must prove themselves in a trial."""
    setup = source.setup
    if isinstance(source, SviSource) and source.svi.compiles:
        return SviReducer(source)
    is_long = not (setup.family.affords_matrices(setup.model.d) or setup.uses_factors)
    if is_long and source.loop_backend.device == "cpu" and source.block_size <= 4:
        return RunningReducer(source)
    return CompiledReducer(source) if isinstance(source, RuleSource) else PlainReducer(source)
