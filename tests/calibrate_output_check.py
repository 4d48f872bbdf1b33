"""How often does the check on timed code fail code that is right? Try it on configurations drawn at random.

    python tests/calibrate_output_check.py [--trials 300] [--first 0] [--backends numpy jax torch]

Each trial has as few draws as a cell of a large study, where a false failure is likeliest.
"""

import argparse
import random
import warnings
from collections import Counter
from pathlib import Path

from gradnoise.datasets import InputError
from gradnoise.estimators.timing.output_check import WrongOutput
from gradnoise.reports.measurement.turns import reference_for, timed_code
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

EXAMPLES = Path(__file__).parents[1] / "examples"
PROBLEMS = [
    {"data": "breast-cancer"},
    {"data": "diabetes"},
    {"data": "quadratic", "dim": 1},
    {"data": "quadratic", "dim": 8, "condition": 1000.0},
    {"data": "synthetic", "dim": 4, "rows": 200},
    {"data": "synthetic-uneven", "dim": 8, "rows": 200},
    {"data": f"{EXAMPLES}/eight_schools.py:non_centred"},
    {"data": f"{EXAMPLES}/torch_banana.py:banana"},
]
CHOICES = {
    "estimator": ["reparam", "reparam", "energy", "stl", "score", "vargrad", "taylor", "price"],
    "base": ["gaussian"] * 4 + ["uniform", "laplace", "student-t:4.5", "rademacher", "exponential"],
    "family": ["dense", "triangular", "diagonal"],
    "sampling": ["full"] * 3 + ["uniform", "without-replacement", "proportional", "optimal-matrix"],
    "particles": [1, 1, 2, 8],
    "noise": ["iid", "iid", "antithetic", "sobol"],
    "coordinates": ["plain", "plain", "log", "softplus"],
    "dtype": ["float64", "float32"],
    "at": ["start", "midway", "fit"],
}


def allowed_cell(seed, backend):
    """The first configuration that is not refused: its options, and its code with the reference."""
    choose = random.Random(seed).choice
    while True:
        options = choose(PROBLEMS) | {name: choose(values) for name, values in CHOICES.items()}
        if options["sampling"] != "full":
            options["batch_size"] = choose([1, 8])
        try:
            config = Config(**options, backend=backend, seed=seed, draws=1024)
            setup = prepare(config).setup
            return options, timed_code("time", config, setup), reference_for(config, setup)
        except InputError:
            continue


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first trial's number, which is its seed")
    parser.add_argument("--backends", nargs="+", default=["numpy", "jax", "torch"])
    arguments, failures = parser.parse_args(), Counter()
    warnings.simplefilter("ignore")
    for trial in range(arguments.first, arguments.first + arguments.trials):
        backend = arguments.backends[trial % len(arguments.backends)]
        options, code, reference = allowed_cell(trial, backend)
        try:
            code.check(reference)
        except WrongOutput as error:
            failures[backend] += 1
            print(f"trial {trial}, {options}: {error}", flush=True)
    print(f"False failures in {arguments.trials} trials: {failures.total()} {dict(failures)}")


if __name__ == "__main__":
    main()
