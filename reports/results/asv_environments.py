"""This module finds where asv keeps its results, and tells one of its environments from another."""

from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from gradnoise.datasets.errors import InputError

from .provenance import LIBRARIES

ResultFile = dict[str, Any]  # This is the JSON that asv stores for one commit in one environment.
UNRECORDED = "libraries not recorded (an existing environment)"


class AsvFolders(NamedTuple):
    """asv keeps its result files in one folder, and publishes its site to another."""

    results: Path
    site: Path


def configured_folders(file: str | None = None) -> AsvFolders | None:
    """Read asv's configuration in the working directory by asv's own rules. Return None if there is none."""
    if not file and not any(Path(name).exists() for name in ("asv.conf.json", "asv.conf.jsonc")):
        return None
    from asv.config import Config  # Deferred, because it loads all of asv's commands.
    from asv.util import UserError

    try:
        config = Config.load(file)
    except (UserError, ValueError, OSError) as error:
        raise InputError(f"asv's configuration cannot be read. {error}") from None
    return AsvFolders(Path(config.results_dir), Path(config.html_dir))


def describe_environments(contents: list[ResultFile]) -> list[str]:
    """Describe each file's environment, so that two descriptions are equal only for the same environment.

    Each has Python, the libraries that gradnoise uses, and every variable that asv set. Any other requirement
    is named where the files differ in it. asv's own name settles whatever is left.
    """
    pins = [
        # asv stores the matrix even for an existing environment, which may have other versions.
        {}
        if content.get("env_name", "").startswith("existing")
        else {name.removeprefix("pip+").lower(): pin for name, pin in content["requirements"].items()}
        for content in contents
    ]
    required = sorted({name for own in pins for name in own})
    varied = [name for name in required if len({own.get(name) for own in pins}) > 1]
    described = []
    for content, own in zip(contents, pins, strict=True):
        python = f"python {Path(content['python']).name.removeprefix('python')}".strip()
        named = [*(name for name in LIBRARIES if own.get(name)), *(name for name in varied if name in own)]
        libraries = [f"{name} {own[name] or 'of any version'}" for name in dict.fromkeys(named)]
        variables = [f"{name}={value}" for name, value in sorted((content.get("env_vars") or {}).items())]
        libraries = libraries or [UNRECORDED]
        described.append(", ".join([python, *libraries, *variables]))
    names = defaultdict(set)
    for content, text in zip(contents, described, strict=True):
        names[text, content["params"].get("machine"), content["commit_hash"]].add(content.get("env_name"))
    ambiguous = {text for (text, _, _), found in names.items() if len(found) > 1}
    return [
        f"{text}, {content.get('env_name')}" if text in ambiguous else text
        for content, text in zip(contents, described, strict=True)
    ]
