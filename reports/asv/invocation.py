"""A benchmark's process finds out here where asv will store its numbers, and under which commit."""

import argparse
import os
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import psutil

from gradnoise.datasets.errors import InputError

from ..gate.commits import require, uncommitted_files
from ..results.asv_environments import configured_folders
from ..wording import counted


class Destination(NamedTuple):
    results: Path
    commit: str
    environment: str


def destination() -> Destination | None:
    """Return None outside asv, and where asv stores nothing.

    Raises:
        InputError: asv would store the numbers of a changed working tree under a commit's hash.
    """
    if "ASV_CONF_DIR" not in os.environ or (options := _options_of_asv()).dry_run:
        return None
    with chdir(os.environ["ASV_CONF_DIR"]):
        folders, commit = configured_folders(options.config), os.environ.get("ASV_COMMIT")
        if folders and options.set_commit_hash:
            commit = require(options.set_commit_hash)
            if os.environ["ASV_ENV_TYPE"] == "existing" and (changed := uncommitted_files(folders)):
                raise InputError(
                    f"The working tree has uncommitted changes to {counted(len(changed), 'file')}, such as "
                    f"{changed[0]}, so its numbers are not those of the commit {commit[:8]}. Commit or stash "
                    "the changes, or leave out --set-commit-hash to measure them without storing anything."
                )
        if not (folders and commit):
            return None
        return Destination(folders.results.resolve(), commit, os.environ["ASV_ENV_NAME"])


def _options_of_asv() -> argparse.Namespace:
    """asv does not pass these options on to a benchmark, so they are read from its own command line."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--set-commit-hash")
    parser.add_argument("--config", type=lambda path: Path(path).name)  # asv has moved to its folder.
    parser.add_argument("--dry-run", "-n", action="store_true")
    for process in psutil.Process().parents():
        command = process.cmdline()
        if any(Path(word).stem == "asv" for word in command[:3]):
            return parser.parse_known_args(command)[0]
    return parser.parse_args([])
