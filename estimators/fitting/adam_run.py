"""The points named `adam:N` lie along one training run, which is the same whatever is measured there."""

from collections.abc import Callable

from gradnoise.datasets.errors import InputError, option

from ..backends import find_backend
from ..models.model import Model
from ..setup import Setup
from ..variational.bases import Base
from ..variational.families import Family
from ..variational.point import Point
from .optimum import check_model_is_not_to_blame
from .training import Trainer

STEP_SIZE, PARTICLES = 0.1, 4


class AdamRun:
    """The run uses `reparam` on the full batch, in log coordinates.

    The dense family follows the triangular one's path.
    """

    def __init__(self, model: Model, base: Base, family: Family) -> None:
        if base.entropy is None:
            raise InputError(
                f"The {base.name} base has no ELBO to train on. Give {option('at')} another point."
            )
        self.family, start = family, Point.start(family, model.d)
        setup = Setup(
            model,
            start.m,
            start.packed,
            base=base,
            family=family.factored,
            particles=PARTICLES,
            coordinates="log",
        )
        self.trainer, self.kept = Trainer.of(setup, find_backend(model.home)), {0: start}

    def at(self, step: int, progress: Callable[[int], None] = lambda done: None) -> Point:
        """Return the iterate at which the next gradient is taken. A fit would return their average."""
        if step not in self.kept:
            for stage in self.trainer.stages(STEP_SIZE, 0, step, averaged=False):
                progress(stage.steps)
            if stage.point is None:
                setup = self.trainer.setup
                check_model_is_not_to_blame(setup.model, setup.base, setup.family)
                raise InputError(
                    f"The training run diverged within {stage.steps:,} steps. Try {option('rescale', True)}."
                )
            self.kept[step] = Point(self.family, stage.point.m, stage.point.packed)
        return self.kept[step]
