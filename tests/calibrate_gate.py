"""Measure the gate: plant changes in a scratch repository, and count how often each is caught.

    python tests/calibrate_gate.py [--trials 10] [--first 0] [--kinds variance bias ...]
    python tests/calibrate_gate.py --default-study [--trials 10]

A fault is planted in one cell only, a different one in each trial, and counts as caught only by a
regression of the right kind in that cell. Every commit but the comment also changes the random stream.
With --default-study, it counts the false alarms between reseeded runs of that study's quick variance cells.
"""

import argparse
import contextlib
import io
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from gradnoise.reports import compare
from gradnoise.reports.gate.commits import export
from gradnoise.reports.gate.judging import judge
from gradnoise.reports.measurement.tasks import execute
from gradnoise.reports.running.jobs import PACKAGES, make_jobs
from gradnoise.reports.running.process import CellProcess
from gradnoise.reports.running.runner import one_by_one
from gradnoise.reports.running.turns import Effort
from gradnoise.reports.studies.reading import read_study

ROOT = Path(__file__).parents[1]
DIMENSIONS = [8, 12, 32]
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
_noise = Profiler._noise
Profiler._noise = lambda self, seed: _noise(self, (seed[0] + 7919, seed[1]))
"""
# Each estimate moves away from its block's mean, which leaves the mean as it was.
VARIANCE = """
_block = Profiler._block

def _noisier(self, u, batch):
    parts = _block(self, u, batch)
    if (self.setup.model.d, batch is not None) == {target}:
        parts[0].by_row = parts[0].by_row * 1.3
        parts[1].by_row = parts[1].by_row * 1.3
    return parts

Profiler._block = _noisier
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
_once = stochastic_gradient

def stochastic_gradient(setup, backend):
    gradient, data = _once(setup, backend)
    if setup.model.d != {target}[0]:
        return gradient, data
    return (lambda *arguments: (gradient(*arguments), gradient(*arguments))[1]), data
"""
# By name: the file, what is added to it, and the kind of finding that it deserves.
PLANTS = {
    "variance": ("measuring/profiler.py", VARIANCE, "variance"),
    "bias": ("rules/reparam.py", RULE.replace("FAULT", "1.05 * right.m"), "bias"),
    "nan": ("rules/reparam.py", RULE.replace("FAULT", "np.where(draws.u > 3.5, np.nan, right.m)"), "failed"),
    "slowdown": ("gradients.py", TWICE, "time"),
    "reseeded": ("measuring/profiler.py", "", None),
    "comment": ("gradients.py", "# Nothing changes.\n", None),
}


def git(repository, *arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    command = ["git", "-C", repository, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def scratch_repository(folder):
    """The working tree's library as one commit, tagged `base`."""
    for package in PACKAGES:
        shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Base")
    git(folder, "tag", "base")
    return folder


def commit_on_base(repository, additions):
    git(repository, "switch", "-q", "--detach", "base")
    for file, text in additions:
        with (repository / "estimators" / file).open("a") as source:
            source.write(text)
    git(repository, "commit", "-qam", "Plant")
    return git(repository, "rev-parse", "HEAD")


def plant(kind, dim, sampling):
    file, text, _ = PLANTS[kind]
    additions = [(file, text.format(target=(dim, sampling != "full")))]
    return additions if kind == "comment" else [("measuring/profiler.py", RESEED), *additions]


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


def rows_of(commit, study):
    """What a run of that commit would store."""
    with tempfile.TemporaryDirectory() as name:
        export(commit, (folder := Path(name).resolve()) / "gradnoise")
        with CellProcess(folder) as process:
            jobs = make_jobs(read_study(study).cells(), folder)
            replies = one_by_one(process, 600, Effort(), jobs, lambda detail: None)
            return [row for job, reply in replies for row in job.rows(reply)]


def reseed_default_study(trials):
    def rows(seed):
        cells = read_study("default", quick=True, seed=seed).cells()
        return [row for cell in cells if cell.task == "variance" for row in execute(cell)]

    results = [judge(rows(2 * trial), rows(2 * trial + 1), ("old", "new")) for trial in trials]
    for result in results:
        print(*result.regressions, result.notes[0], result.summary, sep="\n")
    print(f"\nAlarms in {len(results)} trials: {sum(not result.passed for result in results)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    parser.add_argument("--first", type=int, default=0, help="the first trial's number, which is its seed")
    parser.add_argument("--kinds", nargs="+", choices=PLANTS, default=list(PLANTS))
    parser.add_argument("--default-study", action="store_true")
    options, alarms = parser.parse_args(), Counter()
    trials = range(options.first, options.first + options.trials)
    if options.default_study:
        reseed_default_study(trials)
        return
    modes = ("--measure", "stored", "stored, --fail-on-time")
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
                    m for m, result in zip(modes, results, strict=True) if alarmed(result, kind, *target)
                ]
                alarms.update((kind, mode) for mode in raised)
                print(f"trial {trial}, {kind}: {'; '.join(raised) or 'no alarm'}", flush=True)
    print(f"\nAlarms in {options.trials} trials | " + " | ".join(modes))
    for kind in options.kinds:
        print(f"{kind} | " + " | ".join(str(alarms[kind, mode]) for mode in modes))


if __name__ == "__main__":
    main()
