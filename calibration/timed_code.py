"""Measure the gate on faults in one framework's timed gradient, which the variance cells never see.

A trial is one commit for JAX and one for PyTorch. Each plants four faults in that framework alone, one to a
cell, and changes both frameworks' random streams. A fault is caught by a regression of the right kind in its
own cell, and a regression in any of the cells with no fault is a false alarm.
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

FRAMEWORKS = size(("jax", "torch"), ("torch",))
# The faults move along these between trials, and one has none. A cell's label would omit the default, 16.
DIMENSIONS = size([8, 12, 20, 24, 32], [8])
DESERVED = {
    "variance": ("failed", "variance"),
    "bias": ("failed",),
    "nan": ("failed",),
    "slowdown": ("time",),
}
PLANTED = size([*DESERVED], ["bias"])
FAULTS = """
_init = RuleSource.__init__

def _with_a_fault(self, setup, backend):
    from ..bounds.exact import true_gradient

    _init(self, setup, backend)
    if backend.name != "{framework}" or not (fault := {faults}.get(setup.model.d)):
        return
    with backend.context():
        right, xp, means = self.gradient, backend.xp, [backend.put(part) for part in true_gradient(setup)]

    def planted(random, *rest):
        parts = right(random, *rest)
        if fault == "variance":
            return tuple(mean + 1.3**0.5 * (part - mean) for part, mean in zip(parts, means))
        if fault == "bias":
            return tuple(1.05 * part for part in parts)
        if fault == "nan":
            return xp.where(random.normal(parts[0].shape) > 3.5, float("nan"), parts[0]), parts[1]
        return tuple(part + 0 * again for part, again in zip(parts, right(random, *rest)))

    self.gradient = planted

RuleSource.__init__ = _with_a_fault
"""
NEW_STREAMS = [
    (
        "backends/jax.py",
        "JaxRandom.fresh_key = lambda self, old=JaxRandom.fresh_key: jax.random.fold_in(old(self), 7)\n",
    ),
    (
        "backends/torch.py",
        "TorchBackend.random = lambda self, seed, old=TorchBackend.random: old(self, seed ^ 2**30)\n",
    ),
]


def study_of(framework, seed):
    (other,) = {"jax", "torch"} - {framework}
    sweeps = [
        {"name": "Planted", "dim": DIMENSIONS, "backend": framework},
        {"name": "Other", "dim": 8, "backend": size(other, "numpy")},
    ]
    return {"data": "synthetic", "rows": 500, "measure": "time", "seed": seed, "sweep": sweeps}


def alarms_of(result, faults):
    """The faults that were caught, and "false alarm" if a cell with none has a regression."""
    alarms = set()
    for finding in result.regressions:
        planted = [fault for dim, fault in faults.items() if f"dim={dim} " in finding.cell]
        if not (planted and finding.cell.startswith("Planted")):
            alarms.add("false alarm")
        elif finding.kind in DESERVED[planted[0]]:
            alarms.add(planted[0])
    return alarms


def main():
    parser = make_parser(__doc__)
    add_trials(parser, 10, 1)
    options, counts = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        repository = scratch_repository(Path(name))
        for trial in range(options.first, options.first + options.trials):
            faults = {DIMENSIONS[(trial + i) % len(DIMENSIONS)]: fault for i, fault in enumerate(PLANTED)}
            for framework in FRAMEWORKS:
                study, planted = study_of(framework, trial), FAULTS.format(faults=faults, framework=framework)
                commit = commit_on_base(repository, [("sources/rule.py", planted), *NEW_STREAMS])
                with contextlib.redirect_stderr(io.StringIO()):
                    results = [compare("base", commit, measure=True, study=study)]
                old, new = rows_of("base", study), rows_of(commit, study)
                results += [judge(old, new, ("old", "new"), strict) for strict in (False, True)]
                for mode, result in zip(MODES, results, strict=True):
                    alarms = alarms_of(result, faults)
                    counts.update((framework, alarm, mode) for alarm in alarms)
                    print(f"trial {trial}, {framework}, {mode}: {', '.join(sorted(alarms))}", flush=True)
    print(f"\nAlarms in {options.trials} trials | " + " | ".join(MODES))
    for framework in FRAMEWORKS:
        for alarm in (*PLANTED, "false alarm"):
            print(
                f"{framework}, {alarm} | " + " | ".join(str(counts[framework, alarm, mode]) for mode in MODES)
            )


if __name__ == "__main__":
    main()
