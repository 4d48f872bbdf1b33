"""Where under q a model fails, and how often."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..backends.numpy import OPS, NumpyRandom
from ..variational.bases import Base
from ..variational.point import Point
from .evaluation import Evaluator, block_for
from .model import Model

MOST_DRAWS = 2**12
HALVINGS = 30
FEW = 64  # suspects, which are then cleared one by one
MOST_SHOWN = 5
OVERFLOWING = 1e30  # numbers of this size at a region's edge show that it is only an overflow


class Region(NamedTuple):
    """This says what it is about a draw that makes the model fail."""

    where: str = ""  # such as "for x > 2.2", if one parameter alone decides
    values: str = ""  # a sentence with the values in that draw that matter
    only_overflows: bool = False


class Survey:
    """A survey evaluates a model at some draws from q, to see which of them fail."""

    def __init__(self, model: Model, base: Base, point: Point, most: int = MOST_DRAWS) -> None:
        self.model = model if point.parameters is None else model.with_parameters(point.parameters)
        self.point, count = point, max(min(most, 2**24 // (model.width + point.width)), 2)
        self.evaluate, self.evaluate_one = (
            Evaluator(self.model, size) for size in (block_for(model, count), 1)
        )
        self.noise = base.draw(OPS, NumpyRandom(9), (count, point.width))
        self.draws = point.sample(self.noise)
        self.failed = self.fails(self.draws)

    def fails(self, z: np.ndarray) -> np.ndarray:
        f, g = self.evaluate(z) if z.ndim > 1 else self.evaluate_one(z[None])
        return ~(np.isfinite(f) & np.isfinite(g).all(1))

    def explain(self, z: np.ndarray | None = None, whose: str = "q", ending: str = "") -> str | None:
        """Explain the failure at z, or else at one of the draws. Return None if the model does not fail."""
        if z is None:
            z = self.draws[self.failed.argmax()]
        with np.errstate(all="ignore"):
            if not self.fails(z)[0]:
                return None
            region, fault = self.region(z), self.model.fault_at(z)
        often = f"{how_often(self.failed, whose)}{ending}."
        return fault.message(self.model.name, region.where, f"{region.values} {often}".strip())

    def region(self, bad: np.ndarray) -> Region:
        """Leave as few coordinates as possible to differ from a point that works, and then seek the edge."""
        at_mean = not self.fails(self.point.m)[0]
        if not at_mean and self.failed.all():
            return Region()
        good = start = self.point.m if at_mean else self.draws[self.failed.argmin()]
        drawn = bad = self._fewest_changes(good, bad)
        for _ in range(HALVINGS):
            middle = (good + bad) / 2
            good, bad = (good, middle) if self.fails(middle)[0] else (middle, bad)
        values = self.model.constrain(np.stack([start, drawn, good]))
        own = {site: values[site] for site in self.model.layout.sites if site in values} or values
        moved: list[tuple[Any, ...]] = [
            (self.model.entry_name(site, tuple(index)), *x[(slice(None), *index)])
            for site, x in own.items()
            for index in np.argwhere(x[0] != x[1])[: MOST_SHOWN + 1]
        ]
        where = ""
        if len(moved) == 1:
            name, usual, failing, edge = moved[0]
            edge = 0 if abs(edge) < 1e-6 * abs(failing - usual) else edge
            others = "at q's mean" if at_mean else "held fixed"
            where = f"for {name} {'>' if failing > usual else '<'} {edge:.4g}"
            where += f", with the other parameters {others}" * (self.model.d > 1)
        at_edge = (*self.evaluate_one(good[None]), *(x[2] for x in own.values()))
        overflows = not all(np.abs(x).max() < OVERFLOWING for x in at_edge)
        return Region(where, values_sentence([(name, x) for name, _, x, _ in moved]), overflows)

    def _fewest_changes(self, good: np.ndarray, bad: np.ndarray) -> np.ndarray:
        def with_only(coordinates: np.ndarray) -> np.ndarray:
            (trial := good.copy())[coordinates] = bad[coordinates]
            return trial

        suspects = np.arange(self.model.d)
        while len(suspects) > 1:
            halves = [half for half in np.array_split(suspects, 2) if self.fails(with_only(half))[0]]
            if not halves:
                break
            suspects = halves[0]
        for suspect in suspects if 1 < len(suspects) <= FEW else ():
            if self.fails(with_only(others := suspects[suspects != suspect]))[0]:
                suspects = others
        return with_only(suspects)


def values_sentence(values: list[tuple[str, float]]) -> str:
    shown = ", ".join(f"{name} = {value:.4g}" for name, value in values[:MOST_SHOWN])
    return f"One such draw had {shown}{', and more' * (len(values) > MOST_SHOWN)}." if values else ""


def how_often(failed: np.ndarray, whose: str) -> str:
    """Return a sentence, with no full stop, from whether each of some draws failed."""
    count, share = len(failed), float(failed.mean())
    if failed.all():
        return f"That happened in all of {count:,} draws from {whose}"
    if failed.sum() < 5:
        return f"That is rare: it happened in {failed.sum() or 'none'} of {count:,} other draws from {whose}"
    digits, error = 0 if share >= 0.1 else 1 if share >= 0.01 else 2, math.sqrt(share * (1 - share) / count)
    return f"That happens in {share:.{digits}%} (± {error:.{max(digits, 1)}%}) of draws from {whose}"
