"""A few short pilot runs find where the large gradients lie. Each draws from what the earlier ones found.

Where a gradient is far larger than usual, the energy is rising steeply, and the gradient itself points the
way. So Cᵀ∇f is the axis in v along which that draw is rare, and the rest of its v is ordinary noise. Its
position on that axis becomes one of the proposal's shifts. The pilots are left out of the estimate.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import squared
from ...bounds.rare_draws import rare_steps
from ...models.user_errors import UserCodeFailed
from ...rules.energy import ENERGY
from ...sources.rule import RuleSource
from ...sources.source import Group, Inputs, power_of_two_below
from ...variational.bases import GAUSSIAN
from ..reducers import usual_reducer
from ..reducers.reducer import NonFiniteGradient, Reducer, Sums
from .proposal import ANY_ROW, Proposal

FIRST_GROUP = 2**30  # the pilots' random streams are numbered from here, far from those of the profile
FEWEST_PILOTS, MOST_PILOTS = 3, 6
SETTLED = 0.04  # the pilots end once their squared norms are shared among this fraction of their draws
MOST_SHIFTS = 256
LARGE = 2.5  # a squared norm counts as large by its excess over this many times the mean
TEMPERING = 0.7  # an excess is raised to this power, so that a tail which was barely seen is not lost
KNOWN_PRIORITY = 4.0  # a known shift is exact, so it is kept before a pilot's of the same size
NUMBERS = 2**23  # that one pilot may hold


class Pilot(NamedTuple):
    """These are the draws of one pilot run."""

    inputs: Inputs  # with the standard normal v as their noise
    weights: np.ndarray
    sums: Sums  # with each gradient's part in m
    norms: np.ndarray  # about each gradient's squared distance from the mean, times its weight


class _Shifts(NamedTuple):
    """Those with the highest priorities are a sample in proportion to size (Duffield et al. 2007)."""

    vectors: np.ndarray
    rows: np.ndarray
    sizes: np.ndarray
    priorities: np.ndarray


class Pilots:
    """These are the pilots, of about `size` draws each, for a profile that has groups of `group_size`.

    Their size is a multiple of that where it can be, so that they need no block of a new shape compiled.
    """

    def __init__(self, reducer: Reducer, block: int, size: int, group_size: int, seed: int) -> None:
        self.reducer, self.setup, self.seed = reducer, reducer.source.setup, seed
        width = self.setup.width
        size = max(min(size, 2048, NUMBERS // ((self.setup.particles + 1) * width)), 4)
        unit = power_of_two_below(min(size, group_size))
        self.size, self.block = size // unit * unit, min(block, unit)
        self.most_shifts = min(MOST_SHIFTS, max(NUMBERS // (4 * width), 2))

    def run(self, proposal: Proposal, number: int = MOST_PILOTS) -> Pilot:
        """Each `number` has its own random stream. The default is one that `find_proposal` does not use."""
        inputs = proposal.normal_inputs(Group(self.seed, FIRST_GROUP + number, 0, self.size))(self.size)
        assert inputs.weights is not None
        sums, weights = self.sums(proposal, inputs), inputs.weights
        # A large mean would hide the tail. This takes it out exactly in m, and on average in C.
        mean, in_C = sums.m.mean, squared(sums.C.mean)
        norms = sums.norms - weights * (2 * (sums.in_m @ mean) - squared(mean) + in_C)
        return Pilot(inputs, weights, sums, norms.clip(0))

    def sums(self, proposal: Proposal, inputs: Inputs, other: Reducer | None = None) -> Sums:
        """Return the sums of these inputs, whose noise is v."""
        reducer = other or self.reducer
        return reducer.sums_with_each(proposal.in_base(inputs, reducer.source.dtype), self.block)

    def find_proposal(self, row_chances: np.ndarray | None) -> Proposal:
        setup, random = self.setup, np.random.default_rng([self.seed, FIRST_GROUP])
        found = self._known_shifts()
        proposal = Proposal.of(setup, found.vectors, found.rows, found.sizes, row_chances)
        proposal = replace(proposal, growth=(growth := self._growth(proposal)))
        for number in range(MOST_PILOTS):
            pilot = self.run(proposal, number)
            found = _best(self._with_more(found, proposal, pilot, random), self.most_shifts)
            least = found.priorities[-1] if len(found.sizes) == self.most_shifts else 0.0
            proposal = Proposal.of(
                setup, found.vectors, found.rows, found.sizes.clip(least), row_chances, growth
            )
            norms = pilot.norms / (pilot.norms.max() or 1.0)
            if number + 1 >= FEWEST_PILOTS and norms.sum() ** 2 >= SETTLED * self.size * (norms @ norms):
                break
        return proposal

    def _growth(self, proposal: Proposal) -> float:
        """Find the power of u at which the squared norm grows, from two vast values of one coordinate."""
        setup, dtype = self.setup, self.reducer.source.dtype
        if not setup.base.power_tails:
            return proposal.growth
        size = max(min(self.size, 2 * setup.width) // self.block, 1) * self.block
        inputs = proposal.inputs(Group(self.seed, FIRST_GROUP - 1, 0, size), dtype)(size)
        each, far, norms = np.arange(size), 1e6 if dtype == np.float64 else 1e2, []
        for distance in (far, 10 * far):
            inputs.values[each, 0, each // 2 % setup.width] = distance * (-1) ** each
            try:
                norms.append(
                    self.reducer.sums_with_each(inputs._replace(weights=np.ones(size)), self.block).norms
                )
            except (
                NonFiniteGradient,
                UserCodeFailed,
            ):  # If the draws themselves go so far, they will fail too.
                return proposal.growth
        return max(float(np.log10(norms[1].max() / (norms[0].max() or 1.0) + 1e-300)), proposal.growth)

    def _known_shifts(self) -> _Shifts:
        """A built-in regression says where its rows become large, however seldom a pilot would get there."""
        setup = self.setup
        if (steps := rare_steps(setup, self.most_shifts // 2)) is None:
            return _Shifts(np.zeros((0, setup.width)), np.zeros(0, int), np.zeros(0), np.zeros(0))
        rows = steps.rows if setup.sampler else np.full(len(steps.rows), ANY_ROW)
        sizes = (self.size * steps.variances) ** TEMPERING
        return _Shifts(steps.places, rows, sizes, KNOWN_PRIORITY * sizes)

    def _with_more(
        self, found: _Shifts, proposal: Proposal, pilot: Pilot, random: np.random.Generator
    ) -> _Shifts:
        """Add a shift for each of the pilot's large gradients."""
        setup, (v, batch, _) = self.setup, pilot.inputs
        sizes = np.maximum(pilot.norms - LARGE * pilot.weights * pilot.norms.mean(), 0) ** TEMPERING
        priorities = sizes / (1 - random.random(len(sizes)))
        chosen = np.argsort(-priorities, kind="stable")[: min(self.most_shifts, np.count_nonzero(sizes))]
        if not len(chosen):
            return found
        gradients, v = self._model_gradients(proposal, pilot), v[chosen, :, : setup.width]
        departures = _unit(gradients[chosen] - np.average(gradients, 0, pilot.weights))
        axes = setup.family.project(setup.packed, departures)[:, None]
        if setup.base is not GAUSSIAN:  # the chain rule, with a secant that a discrete base has too
            axes = axes * (setup.base.from_normal(v + 0.5) - setup.base.from_normal(v - 0.5) + 0.1)
        axes = np.broadcast_to(_unit(axes), v.shape)
        positions = (axes * v).sum(-1)
        rarest = np.arange(len(v)), np.abs(positions).argmax(1)  # of each draw's particles
        rows = np.full(len(v), ANY_ROW) if batch is None else proposal.outstanding_rows(batch.rows[chosen])
        new = positions[rarest][:, None] * axes[rarest], rows, sizes[chosen], priorities[chosen]
        return _Shifts(*map(np.concatenate, zip(found, new, strict=True)))

    def _model_gradients(self, proposal: Proposal, pilot: Pilot) -> np.ndarray:
        """Only a pathwise estimator's own gradient in m is known to point along the model's."""
        sums = pilot.sums
        if not self.setup.estimator.pathwise:
            inputs = pilot.inputs._replace(values=pilot.inputs.values[..., : self.setup.width])
            sums = self.sums(proposal, inputs, self._of_the_energy)
        assert sums.in_m is not None
        return sums.in_m

    @cached_property
    def _of_the_energy(self) -> Reducer:
        return usual_reducer(RuleSource(self.setup.but(estimator=ENERGY), self.reducer.source.backend))


def _best(shifts: _Shifts, most: int) -> _Shifts:
    order = np.argsort(-shifts.priorities, kind="stable")[:most]
    return _Shifts(*(part[order] for part in shifts))


def _unit(x: np.ndarray) -> np.ndarray:
    x = x / np.maximum(np.abs(x).max(-1, keepdims=True), 1e-300)  # so that its squares cannot overflow
    return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), 1e-300)
