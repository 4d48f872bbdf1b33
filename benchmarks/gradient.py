"""Time per gradient, by asv's own timer. It can time every commit, but one backend after another.

So it shows each backend's history, and step.py compares the backends.
"""

from contextlib import ExitStack
from typing import Any

from . import facade
from .grid import sweep


class _Gradient:
    task = "time"
    param_names: list[str]
    rounds = 1
    repeat = 5
    warmup_time = 0.02
    ready: tuple[Any, ...] | None = None

    def setup(self, *values: Any) -> None:
        if self.ready == values:  # asv calls this again before every timed call
            return
        options = dict(zip(self.param_names, values, strict=True))
        self.settings = ExitStack()  # each cell is a process, so this stays open until it ends
        self.call, self.number = self.settings.enter_context(facade.gradient_call(options))
        self.ready = values

    def time_gradient(self, *values: Any) -> None:
        self.call()


@sweep("Time by dimension", number=4)
class TimeByDimension(_Gradient):
    """Synthetic logistic regression, as the dimension grows."""


@sweep("Time on real data", number=5)
class TimeOnRealData(_Gradient):
    """Each family, on the two data sets that need no download."""


@sweep("Time by base", number=6)
class TimeByBase(_Gradient):
    """Each base distribution."""


@sweep("Time by subsampling scheme", number=7)
class TimeBySubsamplingScheme(_Gradient):
    """The full batch, and each way to draw a minibatch."""


@sweep("Rival estimators", number=11)
class RivalEstimators(_Gradient):
    """The reparameterization estimator beside its rivals."""


@sweep("Dependent noise", number=12)
class DependentNoise(_Gradient):
    """Independent, antithetic and Sobol particles."""
