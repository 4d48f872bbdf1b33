"""A fit turns NaN if its steps are too large, or if the model is NaN somewhere. This finds such a region."""

import numpy as np

from ..backends.numpy import OPS, NumpyRandom
from ..models.evaluation import Evaluator, block_for
from ..models.model import Model
from ..profiling.profiler import NonFiniteGradient
from ..variational.bases import GAUSSIAN
from ..variational.point import Point

WIDENINGS = (1.0, 1.5)  # of q: the second stands for the rare draws that a long fit makes
FAR_WIDENING = 3.0  # for a region that q itself hardly reaches, but the iterates of a fit may
OVERFLOWING = 1e30  # numbers of this size at the region's edge show that it is only an overflow
HALVINGS = 30


def check_finite_around(model: Model, point: Point, fit_failed: bool = False) -> None:
    """Raise `NonFiniteGradient`, and say where, if q reaches a region in which the gradient is not finite.

    The point must be the best that a search for the optimum found, so that no step size is to blame.
    If a fit has turned NaN, a region further out is named too.
    """
    count = max(min(2**12, 2**22 // (model.width + point.width)), 2)
    evaluate = Evaluator(model, block_for(model, count))
    evaluate = evaluate.with_parameters(point.parameters)

    def is_bad(z: np.ndarray) -> np.ndarray:
        f, g = evaluate(np.atleast_2d(z))
        return ~(np.isfinite(f) & np.isfinite(g).all(1))

    u = GAUSSIAN.draw(OPS, NumpyRandom(9), (count, point.width))
    with np.errstate(all="ignore"):
        for widening in (*WIDENINGS, FAR_WIDENING) if fit_failed else WIDENINGS:
            if (found := is_bad(z := point.sample(widening * u))).any():
                break
        good, bad = point.m, z[found.argmax()]
        if not found.any() or is_bad(good)[0]:
            return
        # As few coordinates as possible are left to differ from q's mean, and then the edge is sought.
        suspects = np.arange(model.d)
        while len(suspects) > 1:
            for half in np.array_split(suspects, 2):
                (trial := good.copy())[half] = bad[half]
                if is_bad(trial)[0]:
                    bad, suspects = trial, half
                    break
            else:
                break
        for _ in range(HALVINGS):
            middle = (good + bad) / 2
            good, bad = (good, middle) if is_bad(middle)[0] else (middle, bad)
        f, g = evaluate(good[None])
        values = model.constrain(np.stack([point.m, good]))
        if all(np.abs(x).max() < OVERFLOWING for x in (f, g, *values.values())):
            reach = "q reaches there, so no step size can help"
            reach = reach if widening in WIDENINGS else "a long fit or a large step can reach there"
            raise NonFiniteGradient(
                f"The gradient of {model.name} is NaN or infinite {_where(model, suspects, values)}, and "
                f"{reach}. The log density must be finite and differentiable at every z. A `where` that "
                "hides a square root or a logarithm does not hide its gradient."
            )


def _where(model: Model, suspects: np.ndarray, values: dict[str, np.ndarray]) -> str:
    """Say where the region begins. `values` has each site at q's mean and at the edge, on its own scale."""
    moved = [
        (f"{site}{[*map(int, index)] or ''}", mean[tuple(index)], edge[tuple(index)])
        for site, (mean, edge) in values.items()
        for index in np.argwhere(mean != edge)[:5]
    ]
    if len(suspects) > 1 or not moved:
        shown = ", ".join(f"{name} = {edge:.4g}" for name, _, edge in moved[:5])
        return f"just beyond {shown}{', …' * (len(moved) > 5)}"
    name, mean, edge = next((each for each in moved if each[0] == model.layout.name(suspects[0])), moved[0])
    others = ", with the other parameters at q's mean" * (model.d > 1)
    return f"for {name} {'>' if edge > mean else '<'} {edge:.4g}{others}"
