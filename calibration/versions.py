"""How often does `compare --with` see a change where there is none? Both sides have the installed JAX."""

import tempfile
from dataclasses import replace
from pathlib import Path

from trial_sizes import make_parser, size

from gradnoise.reports.gate.measuring import compare_sides
from gradnoise.reports.gate.requirements import CONTROL_SWEEP, _default_study
from gradnoise.reports.gate.sides import Side
from gradnoise.reports.running import TIME_LIMIT
from gradnoise.reports.running.process import CellProcess


def trial():
    study = _default_study(["jax"], quick=True)
    study = size(study, replace(study, sweeps=(CONTROL_SWEEP,)))
    sides = Side("old", CellProcess()), Side("new", CellProcess())
    with tempfile.TemporaryDirectory() as scratch:
        return compare_sides(
            lambda _: sides, study, TIME_LIMIT, Path(scratch), size(True, False), control=True
        )


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--trials", type=int, default=size(12, 1))
    results = [trial() for _ in range(parser.parse_args().trials)]
    ratios = [ratio for result in results for ratio in result.time_ratios.values()]
    print(f"Of {len(results)} trials, {sum(not each.passed for each in results)} failed the gate,")
    print(f"and {sum(each.unjudged_times > 0 for each in results)} left some times with no verdict.")
    print(f"Of {len(ratios)} intervals, {sum(each.low <= 1 <= each.high for each in ratios)} covered 1.")
