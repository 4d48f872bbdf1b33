"""`compare` finds or measures the two sides, and then has them judged."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gradnoise.datasets.errors import InputError, option

from ..html.report import Results
from ..options.config import named_file, split_reference
from ..results.schema import Row
from ..running import TIME_LIMIT
from ..running.runner import check_time_limit
from ..studies.reading import StudySource, read_study, read_study_safely
from ..studies.study import Study
from ..wording import counted
from .commits import require
from .judging import judge, judge_alone
from .measuring import compare_sides
from .requirements import compare_requirements
from .sides import GradnoiseSide, ProjectSide, in_gradnoise
from .sources import check_one_commit, dropped_settings, matching_settings, stored_rows
from .verdict import Comparison


def compare(
    old: str | os.PathLike[str] | Results | None = None,
    new: str | os.PathLike[str] | Results | None = None,
    *,
    requirements: str | Sequence[str] = (),
    fail_on_time: bool = False,
    asv_results: str | os.PathLike[str] | None = None,
    measure: bool = False,
    study: StudySource | None = None,
    quick: bool = False,
    time_limit: float = TIME_LIMIT,
) -> Comparison:
    """Judge whether `new` is worse than `old`, beyond sampling error.

    Args:
        old, new: Each is the results of `run`, a run's folder, an asv result file, or a commit.
            If `old` is None, `new` is judged alone, against its proved bounds and its true gradients.
        requirements: In place of `old` and `new`, measure the installed libraries beside a temporary
            environment in which pip has installed these, such as "jax==0.10.1".
        fail_on_time: Count a slower stored timing as a regression. Otherwise it is only reported.
        asv_results: Commits are looked up in this folder. The default is asv.conf.json's results folder.
        measure: Measure two commits of the checkout in the working directory now, side by side: of
            gradnoise, or of any project whose code the `study` imports. A slowdown that holds when it is
            measured again is then a regression.
        study, quick, time_limit: These say what `measure` or `requirements` runs, as they do for `run`.

    Raises:
        InputError: A side cannot be read, or the two have nothing in common.
    """
    if requirements:
        if old is not None or new is not None or asv_results is not None:
            raise InputError(
                "Other versions of libraries are compared with the installed ones, on the working tree as it "
                "is. Leave out the commits or the stored results."
            )
        check_time_limit(time_limit)
        wanted = [requirements] if isinstance(requirements, str) else requirements
        own = None if study is None else read_study(study, quick).also_at_the_fit()
        with tempfile.TemporaryDirectory() as scratch:
            return compare_requirements(wanted, own, quick, time_limit, Path(scratch).resolve())
    if new is None:
        raise InputError("Give the old results and the new, or the requirements to compare with.")
    names = _name(old, "old"), _name(new, "new")
    if old is None and (measure or fail_on_time):
        raise InputError(
            "Results that are judged alone have no earlier ones to be measured or timed beside. Leave out "
            f"{option('measure', True)} and {option('fail_on_time', True)}, and give the folder of a "
            "`gradnoise run`, or asv's results."
        )
    if measure:
        if asv_results is not None:
            raise InputError(
                f"{option('measure', True)} reads no stored results. Leave out {option('asv_results')}."
            )
        check_time_limit(time_limit)
        return _compare_commits(names, study, quick, time_limit)
    if study is not None or quick:
        raise InputError(
            f"{option('study')} and {option('quick')} say what to measure. Add {option('measure', True)}, "
            "or leave them out."
        )
    folder = None if asv_results is None else Path(asv_results)
    if old is None:
        check_one_commit(rows := stored_rows(new, folder), names[1])
        return judge_alone(matching_settings(rows, rows)[1], names[1])
    sides = stored_rows(old, folder), stored_rows(new, folder)
    for rows, name in zip(sides, names, strict=True):
        check_one_commit(rows, name)
    baseline, left_out = _without_the_full_study(*sides)
    before, after = matching_settings(baseline, sides[1])
    result = judge(before, after, names, fail_on_time)
    return replace(result, notes=(*left_out, *dropped_settings(baseline, before), *result.notes))


def _compare_commits(
    names: tuple[str, str], source: StudySource | None, quick: bool, time_limit: float
) -> Comparison:
    """Both commits' code runs with this environment's dependencies."""
    of_gradnoise = in_gradnoise()
    study, kind = _study(source, quick, of_gradnoise, names), GradnoiseSide if of_gradnoise else ProjectSide
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder).resolve()
        return compare_sides(
            lambda jobs: (kind(names[0], scratch / "old", jobs), kind(names[1], scratch / "new", jobs)),
            study,
            time_limit,
            scratch,
        )


def _without_the_full_study(old: list[Row], new: list[Row]) -> tuple[list[Row], list[str]]:
    """If the new side measured the default study, the rest of the full one has not vanished from it."""
    measured = {row["cell"] for row in new}
    if not (absent := {row["cell"] for row in old} - measured):
        return old, []
    full, default = (
        {cell.key for quick in (False, True) for cell in read_study(name, quick).cells()}
        for name in ("full", "default")
    )
    if not (absent := absent & (full - default)) or measured & (full - default) or not measured & default:
        return old, []
    text = f"{counted(len(absent), 'old cell')} went unjudged, since only the full study has them."
    return [row for row in old if row["cell"] not in absent], [text]


def _study(study: StudySource | None, quick: bool, of_gradnoise: bool, commits: tuple[str, str]) -> Study:
    """Return the study to measure at both commits. Another project must name one."""
    if of_gradnoise:
        if study is not None:
            return read_study(study, quick)
        # torch.compile's two cells would take a fifth of the time.
        return read_study("default", quick).without("torch-compile")
    for name in commits:
        require(name)
    if study is None:
        raise InputError(
            f"Add {option('study', 'FILE')}, with a study that names this project's estimator as "
            "file.py:name."
        )
    # Only each commit's own copy of the study's files is ever run.
    return read_study_safely(study, quick, {}, _check_exists).also_at_the_fit()


def _check_exists(reference: str) -> None:
    if not named_file(reference):
        raise InputError(f"There is no file {split_reference(reference)[0]}.")


def _name(source: object, fallback: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else fallback
