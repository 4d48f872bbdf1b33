"""Scratch repositories of gradnoise, in which a fault can be planted by adding lines to a file."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from trial_sizes import size

from gradnoise.reports.gate.commits import export
from gradnoise.reports.running.jobs import PACKAGES, make_jobs
from gradnoise.reports.running.process import CellProcess
from gradnoise.reports.running.runner import one_by_one
from gradnoise.reports.running.timing import Effort
from gradnoise.reports.studies.reading import read_study

ROOT = Path(__file__).parents[1]
MODES = ("--measure", "stored", "stored, --fail-on-time")


def git(repository, *arguments):
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    command = ["git", "-C", repository, *identity, *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def scratch_repository(folder):
    """Make the working tree's library one commit, tagged `base`."""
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


def rows_of(commit, study):
    """Return what a run of that commit would store."""
    with tempfile.TemporaryDirectory() as name:
        export(commit, (folder := Path(name).resolve()) / "gradnoise")
        with CellProcess(folder) as process:
            jobs = make_jobs(read_study(study).cells(), folder)
            replies = one_by_one(process, 600, size(Effort(), Effort(2, 2)), jobs, lambda *_: None)
            return [row for job, reply in replies for row in job.rows(reply)]
