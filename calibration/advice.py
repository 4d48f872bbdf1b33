"""Does a recommendation hold up in a fresh race, on seeds that `advise` never saw?

The recommended configuration keeps its recommended step size. Its rivals are every other configuration
that was raced, and its neighbours, each with a new search for a step size. It should take at most 1.5
times the best one's time.
"""

import math
from dataclasses import fields
from typing import Any

from trial_sizes import make_parser, size

from gradnoise.estimators.fitting.solution import Status
from gradnoise.reports import advise
from gradnoise.reports.advice.budget import Budget
from gradnoise.reports.advice.candidates import AXES, Candidate
from gradnoise.reports.advice.evaluator import CandidateEvaluator
from gradnoise.reports.advice.race import Entry, Race
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.provenance import provenance
from gradnoise.reports.wording import duration

ALLOWED = 1.5
DATA = ("breast-cancer", "mushrooms")


def fresh_race(data: str, advice: dict[str, Any], seed: int, seeds: int) -> float:
    """Print the race, and return the recommended configuration's time over the best."""
    options = {name: value for name, value in advice["recommended"]["options"].items() if name not in AXES}
    evaluator = CandidateEvaluator(
        Config.of(data, **options, seed=seed), (), Budget(1e6), advice["target"]["within"]
    )
    chosen, *raced = (Candidate(*(entry[f.name] for f in fields(Candidate))) for entry in advice["race"])
    race = Race(evaluator)
    race.least_limit = 0.0
    own = race.entries[chosen] = Entry(chosen, step_size=advice["recommended"]["step_size"])
    limit = 5 * advice["race"][0]["seconds"]["value"]
    race.first_limit = limit
    own.search.append(evaluator.run(chosen, own.step_size, race.first_seed, limit, math.inf))
    for rival in dict.fromkeys([*raced, *evaluator.space.neighbours(chosen)][: size(None, 1)]):
        race.enter(rival, math.inf)

    # One that missed the target at every step size, given 1.6 times the leader's time, is not the best.
    finalists = [entry for entry in race.ranked if entry is own or entry.seconds]
    for turn in range(seeds):
        for entry in finalists:
            entry.finals.append(
                evaluator.run(entry.candidate, entry.step_size, race.first_seed + 2 + turn, limit, math.inf)
            )

    print(f"{data}, to within {evaluator.within:g} nats, {seeds} seeds, on {provenance()['hardware']}")
    for entry in race.ranked:
        time = duration(*entry.seconds) if entry.seconds else "did not arrive"
        tally = f"{entry.count(Status.CONVERGED)}/{len(entry.runs)}"
        label = f"{entry.candidate.label}, {entry.candidate.backend}, step size {entry.step_size:g}"
        print(f"{'*' if entry is own else ' '} {label:76} {time:>18} {tally:>6}")
    times = [entry.seconds.value for entry in finalists if entry.seconds]
    return own.seconds.value / min(times) if own.seconds else math.inf


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--data", nargs="+", default=size(DATA, ["quadratic"]), help="What advise is given.")
    parser.add_argument("--seed", type=int, default=777, help="Any but 0, which advise is given.")
    parser.add_argument("--seeds", type=int, default=size(7, 2), help="The fits for each finalist.")
    arguments = parser.parse_args()
    for data in arguments.data:
        advice = advise(
            data, rescale=False, **size({}, {"budget": 10, "dim": 2, "backend": "numpy"})
        ).to_dict()
        if not advice["recommended"] or not advice["race"][0]["seconds"]:
            print(f"No fit reached the target on {data}, so there is nothing to check.")
            continue
        ratio = fresh_race(data, advice, arguments.seed, arguments.seeds)
        print(
            f"The recommended configuration (*) took {ratio:.2f} times the best time; {ALLOWED} is allowed."
        )


if __name__ == "__main__":
    main()
