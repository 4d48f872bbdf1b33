"""These are the gate's rules. docs/regressions.md states them, with their measured error rates."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping

from scipy import stats

from gradnoise.datasets.errors import InputError, Spelling, current_spelling, option
from gradnoise.estimators.profiling.bias import BIAS_LIMIT
from gradnoise.estimators.profiling.matching import TOLERANCE

from ..results.bound_checks import bracketed_cells, exceeded_bounds, mismatch_detail
from ..results.schema import Row
from ..results.table import make_table
from ..running.contest import was_busy
from ..wording import counted, duration, number, with_error
from .changes import (
    CellResult,
    Change,
    PairedTimes,
    bias_excess,
    degrees_of_freedom,
    mean_change,
    mean_shift,
    time_changes,
    variance_changes,
)
from .verdict import Comparison, Finding

FALSE_ALARMS = 0.01  # This is the chance that sampling error alone fails any variance of a comparison.
# A bias must grow by this many standard errors, since a new seed may move a score to just over the limit.
BIAS_MARGIN = 2.0
TIME_RATIO, TIME_ERRORS = 1.3, 3.0
MEMORY_RATIO, MEMORY_BYTES = 1.5, 16e6
VERDICTS = ("regression", "worse", "changed", "better")
Confirmed = Mapping[tuple[str, str], PairedTimes]  # A key is a cell's key and the metric of its time.


def by_cell(rows: list[Row]) -> dict[str, CellResult]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["cell"]].append(row)
    return {key: CellResult(group) for key, group in groups.items()}


def judge(
    old_rows: list[Row],
    new_rows: list[Row],
    names: tuple[str, str],
    fail_on_time: bool = False,
    confirmed: Confirmed | None = None,
) -> Comparison:
    """Judge the new rows against the old. `names` are what messages call the two sides.

    `confirmed` has the timings that were still slower when measured again. If it is given, those are
    regressions, and no other timing is reported.
    """
    old, new = by_cell(old_rows), by_cell(new_rows)
    baseline = {key: cell for key, cell in old.items() if cell.outcome == "ok" and not cell.not_finite}
    common = [key for key in baseline if key in new]
    unpaired = {key: cell for key, cell in new.items() if key not in baseline}
    without_baseline = [*_mismatched(new), *_bounds(new_rows), *_biased(unpaired)]
    if not common and not without_baseline:
        # Only the command line has an option for this. Python leaves out the old side.
        alone = option("alone", True) if current_spelling() != Spelling() else "old=None"
        raise InputError(
            f"{names[0]} and {names[1]} have no measured cell in common, so there is nothing to judge. "
            f"Measure both with the same study and options, or judge the second by theory with {alone}."
        )
    pairs = {key: (old[key], new[key]) for key in common if new[key].outcome == "ok"}
    findings = [*_failed(old, new), *_vanished(baseline, new), *without_baseline]
    pairs = {key: pair for key, pair in pairs.items() if not pair[1].not_finite}

    variances = {key: variance_changes(*pair) for key, pair in pairs.items()}
    tests = sum(map(len, variances.values()))
    reach, apart, busy, unsampled, unjudged = [], 0, 0, 0, 0
    for key, (before, after) in pairs.items():
        if variances[key]:
            limit = float(stats.t.isf(FALSE_ALARMS / tests, degrees_of_freedom(before, after)))
            reach.append(max(math.exp(min(limit * variances[key][0].error, 100)), TOLERANCE))
            findings += _variance(key, after, variances[key], limit)
        findings += [*_bias(key, before, after), *_memory(key, before, after)]
        times = time_changes(before, after) if before.machine == after.machine else []
        apart += bool(before.times) and before.machine != after.machine
        if times and confirmed is None and was_busy([*before.rows, *after.rows]):
            times, busy = [], busy + 1
        # A time that is measured again needs no error of its own, since its rounds give it one.
        once = sum(math.isnan(change.error) for change in times) if confirmed is None else 0
        unsampled += once
        unjudged += bool(before.times) and once == len(times)
        for change in times:
            if confirmed is None:
                findings += _time(key, change, _time_limit(change.name, before, after), fail_on_time)
            elif paired := confirmed.get((key, change.name)):
                findings.append(_confirmed(key, change.name, paired))
    if unjudged == len(common) and not findings:
        raise InputError(
            f"{names[0]} and {names[1]} share only timings, from different or busy machines or sampled once, "
            "so there is nothing to judge. Measure both on one idle machine, with repeats."
        )

    findings.sort(key=lambda finding: VERDICTS.index(finding.verdict))
    added = sum(key not in baseline and cell.outcome == "ok" for key, cell in new.items())
    skipped = sum(key not in baseline and cell.outcome == "skipped" for key, cell in new.items())
    slower = any(finding.kind == "time" and finding.verdict == "worse" for finding in findings)
    heavy = sum(before.heavy_tails or after.heavy_tails for before, after in pairs.values())
    own_points = {new[key].rows[0].get("at") for key in pairs if variances[key] and new[key].is_users}
    notes = {
        f"In the median cell a variance fails above {statistics.median(reach or [1]):.2f}× the old one. "
        "More draws lower that.": reach,
        f"In {counted(heavy, 'cell')} the draws may have missed rare large gradients, so no verdict there "
        "rests on a standard error that heavy tails make too small.": heavy,
        f"No verdict on time in {counted(apart, 'cell')}: the machines differ.": apart,
        f"No verdict on time in {counted(busy, 'cell')}: other programs kept the machine busy.": busy,
        f"No verdict on {counted(unsampled, 'timing')} without repeated samples.": unsampled,
        "Your own estimator was not judged at the fit, where a fault may show that the start hides. Add "
        'at = ["start", "fit"] to the study.': own_points and "fit" not in own_points,
        f"Stored timings fail the gate only with {option('fail_on_time', True)}.": slower,
        f"{counted(added, 'cell')} had no old result to be compared with.": added,
        f"{counted(skipped, 'cell')} could not be run, and had no old result either.": skipped,
    }
    changed = {finding.cell for finding in findings}
    unchanged = {key: _unchanged(variances[key]) for key in pairs if key not in changed}
    said = tuple(text for text in notes if notes[text])
    return Comparison(*names, len(common), tuple(findings), said, unchanged=unchanged, rows=new_rows)


def _unchanged(variances: list[Change]) -> str:
    if not variances or variances[0].name != "variance":
        return "Nothing in it fails the gate."
    return f"variance {with_error(*variances[0].old)} → {with_error(*variances[0].new)}"


def judge_alone(rows: list[Row], name: str) -> Comparison:
    """Judge each cell against its proved bounds and its true gradient, which needs no earlier results."""
    cells = by_cell(rows)
    findings = (*_failed({}, cells), *_mismatched(cells), *_bounds(rows), *_biased(cells))
    rises = bracketed_cells(make_table(rows)).rise
    judged = {
        *rises.index,
        *(key for key, cell in cells.items() if {"bias_z", "implements_z"} & {*cell.numbers}),
    }
    if not judged and not findings:
        raise InputError(
            f"No cell of {name} could be judged against a proved bound or tested for bias, so there is "
            "nothing to judge without earlier results. Compare it with some, or use more draws."
        )
    unbounded = sum(
        "variance" in cell.numbers and "implements_z" not in cell.numbers and key not in rises.index
        for key, cell in cells.items()
    )
    capped = rises[rises < math.inf]
    notes = {
        f"In the median cell with a ceiling, a variance fails above {capped.median():.2f}× the one that was "
        "measured.": len(capped),
        f"No verdict on the variance in {counted(unbounded, 'cell')}, for want of a proved bound, of draws, "
        "or of tails light enough to trust a standard error.": unbounded,
        "Times are not judged without earlier results.": any(cell.times for cell in cells.values()),
    }
    return Comparison(
        "", name, len(judged), findings, tuple(text for text in notes if notes[text]), rows=rows
    )


def _biased(cells: dict[str, CellResult]) -> Iterator[Finding]:
    """Find the biased cells among those that have no earlier result."""
    for key, cell in cells.items():
        if (score := cell.estimate("bias_z").value) > BIAS_LIMIT:
            detail = f"The mean is {score:.1f} standard errors from the true gradient."
            yield Finding(key, "bias", "regression", detail)


def _mismatched(cells: dict[str, CellResult]) -> Iterator[Finding]:
    """Find the functions whose variance is not that of the estimator that they claim to implement."""
    for key, cell in cells.items():
        if cell.is_another_estimator:
            yield Finding(key, "variance", "regression", mismatch_detail(cell.numbers["implements_z"]))


def _failed(old: dict[str, CellResult], new: dict[str, CellResult]) -> Iterator[Finding]:
    for key, cell in new.items():
        if cell.outcome == "failed":
            again = " It failed before, too." if key in old and old[key].outcome == "failed" else ""
            yield Finding(key, "failed", "regression", (cell.reason or "It failed.") + again)
        elif cell.not_finite:
            yield Finding(key, "failed", "regression", f"Not finite: {', '.join(cell.not_finite)}.")


def _vanished(old: dict[str, CellResult], new: dict[str, CellResult]) -> Iterator[Finding]:
    """Find the cells, and the numbers in a cell, that only the old side measured."""
    for key, before in old.items():
        if key not in new:
            yield Finding(key, "vanished", "regression", "It is missing from the new results.")
        elif new[key].outcome == "skipped":
            yield Finding(key, "vanished", "regression", f"It is now skipped. {new[key].reason}".strip())
        elif new[key].outcome == "ok":
            tests = ["output_bias_z"] if new[key].explains_no_bias_test else ["output_bias_z", "bias_z"]
            wanted = [name for name in ("variance", *tests, *before.times) if name in before.numbers]
            if lost := [name for name in wanted if name not in new[key].numbers]:
                yield Finding(key, "vanished", "regression", f"No longer measured: {', '.join(lost)}.")


def _bounds(rows: list[Row]) -> Iterator[Finding]:
    """Find the cells whose measurement is beyond a proved bound."""
    for key, bounds in exceeded_bounds(make_table(rows)).groupby("cell", sort=False):
        listed = ", ".join(f"{b['name']} ({b['side']}, on {b['of']})" for b in bounds.to_dict("records"))
        own = bounds[bounds.of == "variance"] if (bounds.of == "variance").any() else bounds
        worst = own.loc[(own.value - own.measured).abs().idxmax()]
        what = "variance" if worst.of == "variance" else "expected squared norm"
        detail = (
            f"The {what} is {with_error(worst.measured, worst.measured_se)}, and is proved to be at "
            f"{'most' if worst.side == 'upper' else 'least'} {number(worst.value, 4)}."
        )
        detail += f" It is beyond a proved bound: {listed}."
        yield Finding(str(key), "bound", "regression", detail)


def _variance(key: str, cell: CellResult, changes: list[Change], limit: float) -> Iterator[Finding]:
    """Give at most one finding for a cell. A rise comes before a fall, and the whole before its parts."""
    moved = [c for c in changes if abs(c.z) > limit and not 1 / TOLERANCE < c.ratio < TOLERANCE]
    for c in sorted(moved, key=lambda change: change.ratio < 1)[:1]:
        detail = (
            f"{c.name} {with_error(*c.old)} → {with_error(*c.new)}: "
            f"{number(c.ratio)}×, {number(abs(c.z))} standard errors."
        )
        verdict = "regression" if c.ratio > 1 else "better"
        if c.ratio < 1 and cell.is_another_estimator:
            continue
        if c.ratio < 1 and cell.is_users and cell.rows[0].get("at") != "fit":
            verdict = "changed"
            detail += " A gradient that is quieter here may be noisier at the fit."
        yield Finding(key, "variance", verdict, detail, c.ratio)


def _bias(key: str, old: CellResult, new: CellResult) -> Iterator[Finding]:
    """Find a bias that has grown. Where the true gradient is unknown, find a mean that has moved."""
    before, after = (side.estimate("bias_z").value for side in (old, new))
    if after > BIAS_LIMIT and bias_excess(old, new) > BIAS_MARGIN:
        was = "" if math.isnan(before) else f", and was {before:.1f}"
        detail = f"The mean is {after:.1f} standard errors from the true gradient{was}."
        yield Finding(key, "bias", "regression", detail)
    elif math.isnan(after) and (change := mean_change(old, new)) and mean_shift(change) > BIAS_LIMIT:
        detail = f"The mean gradient's length {with_error(*change.old)} → {with_error(*change.new)}."
        yield Finding(key, "bias", "regression", detail, change.ratio)


def _time_limit(name: str, old: CellResult, new: CellResult) -> float:
    """Return the standard errors by which a time must move, which are more if few processes timed it."""
    counts = [len(side.numbers[name].get("samples") or ()) for side in (old, new)]
    return max(TIME_ERRORS, float(stats.t.isf(FALSE_ALARMS / 2, sum(counts) - 2)) if min(counts) > 1 else 0)


def _time(key: str, change: Change, limit: float, fails: bool) -> Iterator[Finding]:
    if abs(change.z) > limit and not 1 / TIME_RATIO < change.ratio < TIME_RATIO:
        verdict = "better" if change.ratio < 1 else "regression" if fails else "worse"
        detail = f"{change.name} {duration(*change.old)} → {duration(*change.new)}: {number(change.ratio)}×."
        yield Finding(key, "time", verdict, detail, change.ratio)


def _confirmed(key: str, name: str, times: PairedTimes) -> Finding:
    detail = (
        f"{name} is {number(times.typical)}× the old in the median of {len(times.ratios)} interleaved "
        f"rounds, and at its fastest {duration(times.old_best)} → {duration(times.new_best)}."
    )
    return Finding(key, "time", "regression", detail, times.typical)


def _memory(key: str, old: CellResult, new: CellResult) -> Iterator[Finding]:
    """Report memory that has grown. It is sampled once, so it never fails the gate."""
    before, after = (side.estimate("memory_bytes").value for side in (old, new))
    if after > MEMORY_RATIO * before and after - before > MEMORY_BYTES:
        detail = f"Memory growth {number(before / 1e6)} MB → {number(after / 1e6)} MB."
        yield Finding(key, "memory", "worse", detail, after / before if before else None)
