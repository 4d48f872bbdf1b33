"""How often does `assert_estimator` fail a right gradient, and a wrong one?"""

import itertools
import re
import warnings
from collections import Counter

import numpy as np
from trial_sizes import make_parser, size

from gradnoise.estimators import from_gradient
from gradnoise.reports import assert_estimator
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

SEEDS = size(20, 1)
MODELS = size(("quadratic", "breast-cancer", "eight-schools-non-centred"), ("quadratic",))
# What each gradient claims to be, and how it differs from `reparam` with eight particles.
GRADIENTS = {
    "a right reparam": ("reparam", {}),
    "a right stl": ("stl", {"sticks": True}),
    "5% bias": ("reparam", {"factor": 1.05}),
    "1.2× variance": ("reparam", {"share_with_four": 0.2}),
    "no stop-gradient": ("stl", {}),
}


def library_gradient(model, sticks=False, factor=1.0, share_with_four=0.0):
    def gradient(m, s, seed):
        rng = np.random.default_rng(seed)
        u = rng.standard_normal((4 if rng.random() < share_with_four else 8, len(m)))
        g = model.gradient(model.arrays, m + s * u, None) - sticks * u / s
        return factor * g.mean(0), (g * u).mean(0) - (not sticks) / s

    return gradient


def outcome(estimator, data, seed):
    try:
        assert_estimator(estimator, data, family="diagonal", particles=8, seed=seed, draws=size(None, 1024))
    except AssertionError as error:
        return re.split("[:.]", str(error))[0]
    return "passed"


if __name__ == "__main__":
    make_parser(__doc__).parse_args()
    warnings.simplefilter("ignore")
    for (name, (claim, changes)), data in itertools.product(GRADIENTS.items(), MODELS):
        gradient = library_gradient(prepare(Config(data)).setup.model, **changes)
        estimator = from_gradient(gradient, name="it", implements=claim)
        found = Counter(outcome(estimator, data, seed) for seed in range(SEEDS))
        print(f"{name}, {data}: {dict(found)}", flush=True)
