"""A benchmark's process finds out here where asv will store its numbers, and under which commit."""

import argparse
import os
import sys
from contextlib import chdir, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from ..gate.commits import require, uncommitted_files
from ..results.asv_environments import configured_folders
from ..wording import counted


class Destination(NamedTuple):
    results: Path
    commit: str
    environment: str  # asv's name for one that it built, or else the path of its Python
    refusal: str = ""  # why the working tree's numbers must not be stored there


def destination() -> Destination | None:
    """Return None outside asv, and where asv stores nothing."""
    asv = next((each for each in psutil.Process().parents() if _is_asv(each)), None)
    # asv sets its variables only in an environment that it has built.
    built, options = "ASV_ENV_NAME" in os.environ, _options(asv.cmdline() if asv else [])
    if options.dry_run or not (built or options.set_commit_hash):
        return None
    with chdir(asv.cwd() if asv else os.environ["ASV_CONF_DIR"]):
        if not (folders := configured_folders(options.config)):
            return None
        commit = require(options.set_commit_hash) if options.set_commit_hash else os.environ.get("ASV_COMMIT")
        if not commit:
            return None
        refusal = ""
        if not built and (changed := uncommitted_files(commit, folders)):
            refusal = (
                f"The working tree differs from the commit {commit[:8]} in {counted(len(changed), 'file')}, "
                f"such as {changed[0]}, so its numbers are not that commit's. Commit or stash the changes, "
                "or leave out --set-commit-hash to measure them without storing anything."
            )
        environment = os.environ.get("ASV_ENV_NAME", sys.executable)
        return Destination(folders.results.resolve(), commit, environment, refusal)


def _is_asv(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any(Path(word).stem == "asv" for word in process.cmdline()[:3])
    return False


def _options(command: list[str]) -> argparse.Namespace:
    """asv does not pass these options on to a benchmark, so they are read from its own command line."""
    parser = argparse.ArgumentParser(add_help=False)
    parser.add_argument("--set-commit-hash")
    parser.add_argument("--config", type=lambda path: Path(path).name)  # asv has moved to its folder.
    parser.add_argument("--dry-run", "-n", action="store_true")
    return parser.parse_known_args(command)[0]
