"""How often does the check on timed code fail code that is right? Try it on configurations drawn at random.

Each trial has as few draws as a cell of a large study, where a false failure is likeliest.
"""

import random
import warnings
from collections import Counter
from pathlib import Path

from trial_sizes import add_trials, make_parser

from gradnoise.datasets import InputError
from gradnoise.estimators.timing.output_check import Reference, WrongOutput
from gradnoise.reports.measurement.entrants import training_steps
from gradnoise.reports.measurement.turn import Turn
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
    """Return the options of the first configuration that is not refused, its entrant and its reference."""
    choose = random.Random(seed).choice
    while True:
        options = choose(PROBLEMS) | {name: choose(values) for name, values in CHOICES.items()}
        if options["sampling"] != "full":
            options["batch_size"] = choose([1, 8])
        try:
            config = Config(**options, backend=backend, seed=seed, draws=1024)
            setup = prepare(config).setup
            return options, *training_steps(config, setup, Turn()), Reference.of(setup, config.dtype, 0, seed)
        except InputError:
            continue


def main():
    parser = make_parser(__doc__)
    add_trials(parser, 300, 1)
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
