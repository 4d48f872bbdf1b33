"""Measure the gate: plant changes in a scratch repository, and count how often each is caught.

A fault is planted in one cell only, a different one in each trial, and counts as caught only by a
regression of the right kind in that cell. Every commit but the comment also changes the random stream.
With --default-study, it counts the false alarms between reseeded runs of that study's quick variance cells.
"""

import contextlib
import io
import tempfile
from collections import Counter
from pathlib import Path

from planting import MODES, commit_on_base, rows_of, scratch_repository
from trial_sizes import add_trials, make_parser, size

from gradnoise.reports import compare
from gradnoise.reports.gate.judging import judge
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.studies.reading import read_study

DIMENSIONS = size([8, 12, 32], [8])
TARGETS = [(dim, sampling) for sampling in ("full", "uniform") for dim in DIMENSIONS]
STUDY = {
    "data": "synthetic",
    "rows": 500,
    "dim": DIMENSIONS,
    "backend": "numpy",
    "sweep": [
        {"name": "Variance", "measure": "variance", "sampling": ["full", "uniform"], "batch_size": 8},
        {"name": "Time", "measure": "time"},
    ],
}

RESEED = """
_inputs = RuleSource.inputs
RuleSource.inputs = lambda self, group, *rest: _inputs(self, group._replace(seed=group.seed + 7919), *rest)
"""
# Each gradient that the estimator returns is moved away from the true one, which leaves its mean as it was.
VARIANCE = """
from functools import cache

_terms = checked_terms

@cache
def _means(setup):
    from .bounds.exact import true_gradient

    in_m, in_C = true_gradient(setup)
    return in_m, in_C + setup.entropy_gradient

def checked_terms(setup, draws):
    right, factor = _terms(setup, draws), 1.3**0.5
    if (setup.model.d, draws.subsampled) != {target}:
        return right
    in_m, in_C = _means(setup)
    m, matrix = in_m + factor * (right.m - in_m), (1 - factor) * in_C[None]
    return Terms(m, factor * right.outer, right.entropy, matrix)
"""
RULE = """
import numpy as np

def _planted(draws):
    right = terms(draws)
    if (len(draws.m), draws.subsampled) != {target}:
        return right
    g = FAULT
    return right._replace(m=g, outer=g)

REPARAM = Estimator("reparam", _planted, ("entropy",), surrogate, pathwise="energy")
"""
TWICE = """
_once = RuleSource.gradient

def _twice(self, *arguments):
    if self.setup.model.d == {target}[0]:
        _once(self, *arguments)
    return _once(self, *arguments)

RuleSource.gradient = _twice
"""
# By name: the file, what is added to it, and the kind of finding that it deserves.
PLANTS = {
    "variance": ("drawing.py", VARIANCE, "variance"),
    "bias": ("rules/reparam.py", RULE.replace("FAULT", "1.05 * right.m"), "bias"),
    "nan": ("rules/reparam.py", RULE.replace("FAULT", "np.where(draws.u > 3.5, np.nan, right.m)"), "failed"),
    "slowdown": ("sources/rule.py", TWICE, "time"),
    "reseeded": ("sources/rule.py", "", None),
    "comment": ("gradients.py", "# Nothing changes.\n", None),
}


def plant(kind, dim, sampling):
    file, text, _ = PLANTS[kind]
    additions = [(file, text.format(target=(dim, sampling != "full")))]
    return additions if kind == "comment" else [("sources/rule.py", RESEED), *additions]


def alarmed(result, kind, dim, sampling):
    if (deserved := PLANTS[kind][2]) is None:
        return not result.passed
    return any(
        finding.kind == deserved
        and f"dim={dim} " in finding.cell
        and finding.cell.startswith("Time" if kind == "slowdown" else "Variance")
        and (kind == "slowdown" or ("sampling=" in finding.cell) == (sampling != "full"))
        for finding in result.regressions
    )


def reseed_default_study(trials):
    def rows(seed):
        cells = read_study("default", quick=True, seed=seed).cells()
        return [row for cell in cells if cell.task == "variance" for row in execute(cell)]

    results = [judge(rows(2 * trial), rows(2 * trial + 1), ("old", "new")) for trial in trials]
    for result in results:
        print(*result.regressions, result.notes[0], result.summary, sep="\n")
    print(f"\nAlarms in {len(results)} trials: {sum(not result.passed for result in results)}")


def main():
    parser = make_parser(__doc__)
    add_trials(parser, 10, 1)
    parser.add_argument("--kinds", nargs="+", choices=PLANTS, default=size([*PLANTS], ["variance"]))
    parser.add_argument("--default-study", action="store_true")
    options, alarms = parser.parse_args(), Counter()
    trials = range(options.first, options.first + options.trials)
    if options.default_study:
        reseed_default_study(trials)
        return
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        repository = scratch_repository(Path(name))
        for trial in trials:
            study, target = STUDY | {"seed": trial}, TARGETS[trial % len(TARGETS)]
            old = rows_of("base", study)
            for kind in options.kinds:
                commit = commit_on_base(repository, plant(kind, *target))
                new = rows_of(commit, study)
                with contextlib.redirect_stderr(io.StringIO()):
                    results = [compare("base", commit, measure=True, study=study)]
                results += [judge(old, new, ("old", "new"), strict) for strict in (False, True)]
                raised = [
                    m for m, result in zip(MODES, results, strict=True) if alarmed(result, kind, *target)
                ]
                alarms.update((kind, mode) for mode in raised)
                print(f"trial {trial}, {kind}: {'; '.join(raised) or 'no alarm'}", flush=True)
    print(f"\nAlarms in {options.trials} trials | " + " | ".join(MODES))
    for kind in options.kinds:
        print(f"{kind} | " + " | ".join(str(alarms[kind, mode]) for mode in MODES))


if __name__ == "__main__":
    main()
