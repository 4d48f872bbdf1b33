"""How often `assert_estimator` fails a right gradient, and a wrong one. Run it as a script."""

import itertools
import warnings
from collections import Counter

import numpy as np

from gradnoise.estimators import from_gradient
from gradnoise.reports import assert_estimator
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

SEEDS = 20
# Each is a factor on the part in m, and the share of calls that use four particles in place of eight.
FAULTS = {"none": (1.0, 0.0), "5% bias": (1.05, 0.0), "1.2× variance": (1.0, 0.2)}


def library_gradient(model, factor, share):
    def gradient(m, s, seed):
        rng = np.random.default_rng(seed)
        u = rng.standard_normal((4 if rng.random() < share else 8, len(m)))
        g = model.gradient(model.arrays, m + s * u, None)
        return factor * g.mean(0), (g * u).mean(0) - 1 / s

    return from_gradient(gradient, name="it")


def outcome(estimator, data, **options):
    try:
        assert_estimator(estimator, data, family="diagonal", particles=8, **options)
    except AssertionError as error:
        return " ".join(str(error).partition(":")[0].split()[1:5])
    return "passed"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for fault, data, at in itertools.product(FAULTS, ("quadratic", "breast-cancer"), ("start", "fit")):
        estimator = library_gradient(prepare(Config(data)).setup.model, *FAULTS[fault])
        found = Counter(outcome(estimator, data, at=at, seed=seed) for seed in range(SEEDS))
        print(f"{fault}, {data} at {at}: {dict(found)}", flush=True)
