"""The race's decisions, on fits whose times are known."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from support import random_setup

from gradnoise.datasets import InputError
from gradnoise.estimators import Estimator
from gradnoise.estimators.fitting.solution import Status
from gradnoise.estimators.fitting.time_to_target import Checkpoint, TimedFit
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.rules import ESTIMATORS
from gradnoise.reports.advice.budget import Budget
from gradnoise.reports.advice.candidates import Candidate, SearchSpace
from gradnoise.reports.advice.composing import is_tie
from gradnoise.reports.advice.race import Entry, Race, expected_time
from gradnoise.reports.advice.screening import StepCostModel
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.user_code import find_estimator

PLAIN = Candidate("reparam", 1, "full", 1, "iid", "numpy")


def space(n=600, **options):
    base = options.pop("base", "gaussian")
    config = Config("any", **options)
    return SearchSpace(
        config, find_estimator(config.estimator), options, random_setup("logistic", n, 2, base=base)
    )


def race_of(seconds, **options):
    """`seconds(candidate, step_size, seed)` is a fit's time, or None if it diverges."""

    def run(candidate, step_size, seed, limit, deadline):
        taken = seconds(candidate, step_size, seed)
        if taken is None:
            return TimedFit(step_size, seed, Status.DIVERGED, 10, 0.1, (Checkpoint(0.1, math.inf),))
        status, gap = (Status.CONVERGED, 0.1) if taken <= limit else (Status.STOPPED_SHORT, taken / limit)
        return TimedFit(step_size, seed, status, 100, min(taken, limit), (Checkpoint(limit, gap),))

    return Race(SimpleNamespace(config=Config("any"), budget=Budget(1e4), space=space(**options), run=run))


def valley(value, best):
    return 1 + abs(math.log(value / best))


def runs(*seconds, outcome="reached"):
    return [
        TimedFit(0.1, seed, Status(outcome), 10, s, (Checkpoint(s, 1.0),)) for seed, s in enumerate(seconds)
    ]


@pytest.mark.parametrize(("best", "diverges_above"), [(0.5, 10), (0.005, 10), (0.002, 0.003)])
def test_the_search_walks_to_the_best_step_size(best, diverges_above):
    race = race_of(lambda c, size, seed: None if size > diverges_above else valley(size, best))
    race.enter(PLAIN, math.inf)
    entry = race.ranked[0]
    assert entry.step_size == best
    assert any(run.status is Status.DIVERGED for run in entry.search) == (diverges_above < 0.05)


def test_exploring_finds_a_winner_outside_the_shortlist_and_finals_use_new_seeds():
    def seconds(c, size, seed):
        rows = 600 if c.sampling == "full" else c.batch_size
        others = (1 if c.noise == "antithetic" else 2) * (1 if c.estimator == "stl" else 1.5)
        return valley(size, 0.1) * valley(c.particles, 16) * valley(rows, 64) * others

    race = race_of(seconds)
    race.enter(PLAIN, math.inf)
    race.explore(["reparam", "stl"], math.inf)
    race.finals(math.inf)
    winner = race.ranked[0]
    assert (winner.candidate, winner.step_size) == (
        Candidate("stl", 16, "uniform", 64, "antithetic", "numpy"),
        0.1,
    )
    assert len({run.seed for run in winner.finals} - {run.seed for run in winner.search}) == 12
    assert len(race.entries[PLAIN].finals) == 3


def test_a_quick_candidate_that_sometimes_diverges_loses():
    def seconds(c, size, seed):
        return 2.0 if c == PLAIN else None if seed == 3 else 1.0

    race = race_of(seconds)
    for candidate in (PLAIN, PLAIN.but(estimator="stl")):
        race.enter(candidate, math.inf)
    assert race.ranked[0].candidate.estimator == "stl"
    race.finals(math.inf)
    assert [(e.candidate.estimator, e.count(Status.DIVERGED)) for e in race.ranked] == [
        ("reparam", 0),
        ("stl", 1),
    ]


def test_a_fit_that_misses_is_paid_for():
    assert expected_time(runs(1, 2, 3)) == pytest.approx((2, 1 / math.sqrt(3)))
    assert expected_time(runs(1, 3) + runs(8, outcome="slow")).value == 6
    assert expected_time(runs(8, outcome="slow")) is None


def test_ties():
    def ties(finals):
        return is_tie(Entry(PLAIN, finals=runs(0.99, 1, 1.01)), Entry(PLAIN, finals=finals))

    assert ties(runs(1.1, 1.1, 1.1))
    assert ties(runs(0.9, 1.3, 1.7))
    assert not ties(runs(1.29, 1.3, 1.31))
    assert not ties(runs(1, 1) + runs(5, outcome="slow"))


def test_a_leader_that_missed_does_not_beat_a_rival_for_missing():
    leader = Entry(PLAIN, finals=runs(1, 1, 1) + runs(2, outcome="slow"))
    assert is_tie(leader, Entry(PLAIN, finals=runs(1, 1) + runs(2, 2, outcome="slow")))


def test_costs_extend_from_the_corners_to_every_cell():
    def seconds(c):
        rows = 5000 if c.sampling == "full" else c.batch_size
        return 2e-5 + 1e-6 * c.particles + 5e-8 * rows + 1e-8 * rows * c.particles

    evaluator = SimpleNamespace(space=space(5000), step_time=lambda c: Estimate(seconds(c), 0.0))
    cells = evaluator.space.grid("reparam")
    costs = StepCostModel(evaluator, cells, math.inf)
    assert len(costs.times) == 6 < len(cells)
    assert np.array([costs(c) for c in cells]) == pytest.approx([seconds(c) for c in cells], rel=1e-6)


def test_given_options_pin_their_axes():
    pinned = space(estimator="stl", particles=3, sampling="without-replacement", batch_size=50, noise="iid")
    (only,) = pinned.grid("stl")
    assert list(pinned.estimators) == ["stl"]
    assert only == Candidate("stl", 3, "without-replacement", 50, "iid")
    assert pinned.neighbours(only) == []
    assert {c.batch_size for c in space(sampling="uniform").grid("stl")} == {16, 64, 256}


def test_an_own_estimator_joins_the_others_and_impossible_ones_are_left_out():
    joined = space(estimator=Estimator("stl", ESTIMATORS["reparam"].terms), base="uniform")
    assert list(joined.estimators) == ["reparam", "stl (yours)", "taylor", "learned", "joint"]
    assert "biased" in joined.left_out["stl"]
    with pytest.raises(InputError, match="particles=2 or more"):
        space(estimator="vargrad", particles=1)


def test_joint_is_raced_on_batches_only_and_a_leader_on_batches_tries_epochs():
    free = space()
    assert {c.sampling for c in free.grid("joint")} == {"uniform"}
    assert "full batch only" in space(n=20).left_out["joint"]
    assert not {"iwae", "dreg", "measure-valued"} & free.estimators.keys()
    leader = Candidate("reparam", 1, "uniform", 256, "iid")
    assert (shuffled := leader.but(sampling="reshuffle")) in free.neighbours(leader)
    assert {leader, shuffled.but(batch_size=64), PLAIN.but(backend="")} <= {*free.neighbours(shuffled)}
    assert shuffled not in space(sampling="uniform").neighbours(leader)
    with pytest.raises(InputError, match="advise races fits to the best ELBO"):
        space(estimator="iwae")


def test_when_no_fit_arrives_the_nearest_is_given_longer():
    race = race_of(lambda c, size, seed: 1000 * valley(size, 0.1))
    race.enter(PLAIN, math.inf)
    assert race.leading_time is None
    race.extend_nearest_fit(math.inf)
    assert race.leading_time == 1000
