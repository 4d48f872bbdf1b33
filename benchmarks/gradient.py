"""Time per gradient: noise drawn, result awaited, compilation done beforehand."""

from contextlib import ExitStack
from typing import Any

from gradnoise.datasets import InputError
from gradnoise.estimators.backends import find_backend
from gradnoise.estimators.timing import Stochastic, calibrate, settle
from gradnoise.reports.problems import prepare
from gradnoise.reports.studies import Sweep

from . import grid


class _Gradient:
    sweep: Sweep
    rounds = 2
    repeat = 5
    warmup_time = 0.02
    ready: tuple[Any, ...] | None = None

    def setup(self, *values: Any) -> None:
        if self.ready == values:  # asv calls this again before every timed call
            return
        config = self.sweep.cell("time", values).config
        try:
            _, setup, _ = prepare(config)
            backend = find_backend(config.backend, config.dtype, config.device)
        except InputError as reason:
            raise NotImplementedError(str(reason)) from None
        side = Stochastic.of(setup, backend)
        self.settings = ExitStack()  # each cell is a process, so this stays open until it ends
        self.settings.enter_context(side.context())
        self.call = side.call()
        settle()  # NumPy's threads still spin after preparing the problem
        self.number = calibrate(lambda count: [self.call() for _ in range(count)], 0.01)
        self.ready = values

    def time_gradient(self, *values: Any) -> None:
        self.call()


globals().update(grid.classes("time", _Gradient))
