"""Commits of the repository in the working directory."""

import os
import subprocess
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from gradnoise.datasets.errors import InputError


def _git(*arguments: str | Path, **environment: str) -> bytes:
    try:
        done = subprocess.run(
            ["git", *arguments], capture_output=True, check=False, env=os.environ | environment
        )
    except OSError as error:
        raise InputError(f"Cannot run git: {error.strerror}.") from None
    if done.returncode:
        raise InputError(done.stderr.decode(errors="replace").strip().partition("\n")[0])
    return done.stdout


def checkout() -> Path:
    """The top of the working tree."""
    return Path(os.fsdecode(_git("rev-parse", "--show-toplevel").rstrip(b"\r\n"))).resolve()


def ignored_files(folder: Path) -> list[Path]:
    """The files in a folder of the working tree that git ignores."""
    listed = _git("-C", folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
    return [folder / os.fsdecode(name) for name in listed.split(b"\0") if name]


def resolve(name: str) -> str | None:
    """The full hash of a branch, tag or commit, or None."""
    try:
        return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
    except InputError:
        return None


def require(name: str) -> str:
    if (commit := resolve(name)) is None:
        raise InputError(f"{name!r} is not a commit here. Run this in a checkout that has it.")
    return commit


def oldest_first(commits: Collection[str]) -> list[str]:
    """Return those of these full hashes that the repository here has, each after its ancestors."""
    try:
        history = _git(
            "rev-list", "--date-order", "--reverse", "--ignore-missing", "--end-of-options", *commits
        )
    except InputError:
        return []
    return [commit for commit in history.decode().split() if commit in commits]


def commit_label(name: str, commit: str) -> str:
    return commit[:8] if commit.startswith(name) else f"{name} ({commit[:8]})"


def export(name: str, folder: Path) -> str:
    """Put a commit's files in `folder`, and return its hash. The checkout and its index are untouched."""
    commit = require(name)
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        for command in (("read-tree", commit), ("checkout-index", "--all", f"--prefix={folder}/")):
            _git(
                "-C",
                checkout(),
                "-c",
                "core.sparseCheckout=false",
                *command,
                GIT_INDEX_FILE=f"{scratch}/index",
            )
    return commit


def uncommitted_files(commit: str, besides: Iterable[Path] = ()) -> list[str]:
    """Return the files that differ from a commit, and the new modules of any package, outside these folders.

    Prose is left out, since it changes no number, and so is what `pip install .` leaves in build/.
    """
    top, folders = checkout(), [folder.resolve() for folder in besides]
    changed, new = (
        os.fsdecode(_git("-C", top, *command)).split("\0")
        for command in (
            ("diff", "-z", "--name-only", commit, "--"),
            ("ls-files", "-zo", "--exclude-standard"),
        )
    )
    new = [name for name in new if name.endswith(".py") and not name.startswith("build/")]
    modules = [name for name in new if (top / name).with_name("__init__.py").exists()]
    return [
        name
        for name in (*changed, *modules)
        if name and not name.endswith((".md", ".rst")) and not any(map((top / name).is_relative_to, folders))
    ]
