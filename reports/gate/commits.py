"""Commits of the repository in the working directory."""

import subprocess
import tarfile
from io import BytesIO
from pathlib import Path

from gradnoise.datasets.errors import InputError

from ..running.jobs import PACKAGES
from ..running.process import PROGRAM


def _git(*arguments: str) -> bytes:
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    except OSError as error:
        raise InputError(f"Cannot run git: {error.strerror}.") from None
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


def resolve(name: str) -> str | None:
    """The full hash of a branch, tag or commit, or None."""
    try:
        return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
    except InputError:
        return None


def commit_label(name: str, commit: str) -> str:
    return commit[:8] if commit.startswith(name) else f"{name} ({commit[:8]})"


def export(name: str, folder: Path) -> str:
    """Put a commit's library in `folder`, ready to import, and return its hash. The checkout is untouched."""
    if (commit := resolve(name)) is None:
        raise InputError(f"{name!r} is not a commit here. Run this in a checkout that has it.")
    try:
        root = _git("rev-parse", "--show-toplevel").decode().strip()
        archive = _git("-C", root, "archive", "--format=tar", commit, *PACKAGES)
    except InputError as error:
        raise InputError(f"{name} does not hold gradnoise's {', '.join(PACKAGES)} folders: {error}") from None
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(folder / "gradnoise", filter="data")
    if not (folder / PROGRAM).is_file():
        raise InputError(f"{name} is from before gradnoise's first release, and cannot be measured.")
    return commit
