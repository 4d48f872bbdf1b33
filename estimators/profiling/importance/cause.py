"""Which rare draws carry the variance? They may hold certain rows, an extreme parameter or far-out noise."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...setup import Setup
from ..moments import Estimate
from .pilot import Pilot, Pilots
from .proposal import Proposal

RARE = 0.01  # the chance of an ordinary draw in which a parameter, or the base's noise, counts as extreme
ROW_SHARE, MOST_ROWS = 0.05, 6  # a row is named if it has this share of the squared norms
PARAMETER_SHARE, MOST_PARAMETERS = 0.06, 3
LEAST_SHARE = 0.08  # A smaller one is not worth naming.
FEWEST_DRAWS = 10  # that must carry a parameter's share between them


class Cause(NamedTuple):
    """Some rare draws carry this `share` of the variance. If nothing is named, they are the largest 1%."""

    share: Estimate = Estimate(0.0, 0.0)
    rows: tuple[int, ...] = ()  # their batch holds one of these rows
    large: tuple[str, ...] = ()  # one of these parameters is far above q's mean,
    small: tuple[str, ...] = ()  # or one of these far below it
    base: str | None = None  # their noise is in the outer 1% of this base


Event = tuple[Cause, np.ndarray]  # a description, and which of a pilot's draws meet it


def find_cause(pilots: Pilots, proposal: Proposal) -> Cause | None:
    """Choose the first description that covers at least half as much as the best, and measure its share."""
    pilot, setup = pilots.run(proposal), pilots.setup
    shares = pilot.norms / (pilot.norms.sum() or 1.0)
    events = [
        _of_base(setup, pilot),
        _of_rows(proposal, pilot, shares),
        _of_parameters(setup, pilot, shares),
        (Cause(), _largest(pilot)),
    ]
    enough = max(shares[within].sum() for _, within in events) / 2
    cause, within = next(event for event in events if shares[event[1]].sum() >= enough)
    # The same draws are reduced again, with the others' weights as good as zero.
    only = pilots.sums(proposal, pilot.inputs._replace(weights=pilot.weights * np.where(within, 1, 1e-30)))
    whole, part = (pilot.sums.m, pilot.sums.C), (only.m, only.C)
    about_the_mean = sum(
        own.squares + own.weight * float(np.sum((own.mean - all_draws.mean) ** 2))
        for own, all_draws in zip(part, whole, strict=True)
    )
    share = min(about_the_mean / (sum(each.squares for each in whole) or 1.0), 1.0)
    if share < LEAST_SHARE:
        return None
    return cause._replace(share=Estimate(share, float(np.linalg.norm(shares * (within - share)))))


def _of_base(setup: Setup, pilot: Pilot) -> Event:
    v = np.abs(pilot.inputs.values[..., : setup.width]).max((1, 2))
    is_far = v > -special.ndtri(RARE / (2 * setup.particles * setup.width))
    return Cause(base=setup.base.name), np.asarray(is_far & setup.base.power_tails)


def _of_rows(proposal: Proposal, pilot: Pilot, shares: np.ndarray) -> Event:
    if (batch := pilot.inputs.batch) is None:
        return Cause(), np.zeros(len(shares), bool)
    rows, places = np.unique(proposal.outstanding_rows(batch.rows), return_inverse=True)
    totals, squares = np.bincount(places, shares), np.bincount(places, shares * shares)
    totals *= (rows >= 0) & (totals**2 >= FEWEST_DRAWS / 2 * squares)  # one large draw proves nothing
    named = np.sort([rows[i] for i in np.argsort(-totals)[:MOST_ROWS] if totals[i] >= ROW_SHARE])
    return Cause(rows=tuple(named.tolist())), np.asarray(np.isin(batch.rows, named).any(1))


def _of_parameters(setup: Setup, pilot: Pilot, shares: np.ndarray) -> Event:
    steps = setup.point.sample(setup.base.from_normal(pilot.inputs.values[..., : setup.width])) - setup.m
    limits = -special.ndtri(RARE / setup.particles) * setup.point.spreads
    extreme = np.hstack([(steps > limits).any(1), (steps < -limits).any(1)])
    within, layout = np.zeros(len(shares), bool), setup.model.layout
    names: tuple[list[str], list[str]] = [], []
    for _ in range(MOST_PARAMETERS):
        left = shares * ~within
        gains, squares = (np.einsum("s,sj->j", x, extreme) for x in (left, left * left))
        gains[gains**2 < FEWEST_DRAWS * squares] = 0  # among many parameters, some are extreme by chance
        if gains[best := int(gains.argmax())] < PARAMETER_SHARE:
            break
        within |= extreme[:, best]
        names[best // setup.model.d].append(layout.name(best % setup.model.d))
    return Cause(large=tuple(names[0]), small=tuple(names[1])), within


def _largest(pilot: Pilot) -> np.ndarray:
    """Mark the largest gradients, as far as their weights add up to `RARE`."""
    order, within = (
        np.argsort(np.log(pilot.weights) - np.log(pilot.norms + 1e-300)),
        np.zeros(len(pilot.weights), bool),
    )
    within[order] = np.cumsum(pilot.weights[order]) <= RARE * pilot.weights.sum()
    return within
