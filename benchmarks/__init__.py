"""This is gradnoise's asv suite. Each module has a class for each sweep of a study.

That is the default study, or the full one if the variable GRADNOISE_STUDY is `full`.

The study is the checkout's, so that every commit is given the same parameters, and `gradnoise` is the
commit that asv has installed. asv.conf.json runs this file after each install, so that `asv run` shows
why a commit cannot be measured.
"""

import os
from importlib.resources import files
from pathlib import Path

REMEDY = "To measure that commit, check it out and run asv there."
if not (files("gradnoise.reports") / "asv/invocation.py").is_file():
    raise SystemExit(f"This commit of gradnoise is too old for these benchmarks to measure. {REMEDY}")

from gradnoise.datasets import InputError  # noqa: E402
from gradnoise.reports.asv.generator import stop_unless_storable  # noqa: E402
from gradnoise.reports.asv.suite import Suite  # noqa: E402

if (NAME := os.environ.get("GRADNOISE_STUDY") or "default") not in ("default", "full"):
    raise SystemExit(f"GRADNOISE_STUDY must be default or full, not {NAME!r}.")
STUDY = Path(__file__).resolve().parents[1] / f"reports/studies/{NAME}.toml"
# A sweep's name and its place on the page are part of its benchmarks' version, and asv drops the results of
# another version. So never change either. Give a new sweep a free number, which may be a fraction.
PLACES = {
    "Variance by dimension at the fit": -3,
    "Variance by base at the fit": -2,
    "Variance by subsampling scheme at the fit": -1,
    "Variance by dimension": 0,
    "Variance by base": 1,
    "Variance by subsampling scheme": 2,
    "Variance by backend": 3,
    "Time by dimension and particles": 3.5,
    "Time by dimension": 4,
    "Time on real data": 5,
    "Time by base": 6,
    "Time with a discrete base": 6.5,
    "Time by subsampling scheme": 7,
    "Time to the first gradient": 8,
    "Profiling throughput": 9,
    "Memory growth": 10,
    "Rival estimators": 11,
    "Dependent noise": 12,
    "Estimators with state": 12.1,
    "Mean-field estimators": 12.2,
    "The low-rank family": 12.3,
    "Real posteriors": 12.5,
    "Profiling beside the peers": 13,
    "One gradient beside the peers": 14,
    "One large gradient beside its floor": 14.5,
}

stop_unless_storable()
try:
    SUITE = Suite(STUDY, bool(os.environ.get("GRADNOISE_QUICK")), PLACES)
except InputError as error:
    raise SystemExit(f"This commit of gradnoise cannot use the checkout's study. {error} {REMEDY}") from None
