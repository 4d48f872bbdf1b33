"""How often does a variance's interval cover the truth, and how often is a verdict false?

Every estimator here is unbiased and every bound holds, so each "biased" or "exceeded" is false. The truth is
the exact variance, or the middle of the series bracket, or comes from quadrature.
`fires` needs the paper's data.
"""

import time
import warnings
from pathlib import Path
from unittest import mock

import hard_cases
import numpy as np
from trial_sizes import make_parser, size

from gradnoise.estimators import Quadratic
from gradnoise.estimators.bounds.theory import theory
from gradnoise.reports.measurement import measuring
from gradnoise.reports.measurement.rows import variance_rows
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import configure, prepare
from gradnoise.reports.results.bound_checks import exceeded_bounds
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table

SCHOOLS = f"{Path(__file__).parents[1]}/examples/eight_schools.py"
ONE_ROW, EIGHT_ROWS = {"sampling": "uniform"}, {"sampling": "uniform", "batch_size": 8}


def proved_variance(config):
    known = theory(prepare(config).setup)
    if known.exact:
        return known.exact.variance
    assert known.ceiling < 1.011 * known.floor, "The bracket is too wide to stand for the truth."
    return (known.floor + known.ceiling) / 2


def built_in(data, y=None, **options):
    config = configure(data, y, {"backend": "numpy"} | options)
    return config, proved_variance(config)


def by_quadrature(model, scales, at):
    config = configure(model, None, {"at": at})
    return config, hard_cases.integrated_variance(prepare(config).setup, scales)


def schools_among_more(extra):
    alone = prepare(Config(hard_cases.schools_with(0), at=hard_cases.rotated_schools_point(0))).setup
    config = Config(hard_cases.schools_with(extra), at=hard_cases.rotated_schools_point(extra))
    return config, hard_cases.with_more_coordinates(alone, extra)


def own_uneven_rows():
    X, y = hard_cases.uneven_rows()
    truth = built_in(X, y, model="linear", intercept=False, noise_variance=1, **EIGHT_ROWS)[1]
    return Config(hard_cases.own_regression(X, y), **EIGHT_ROWS), truth


# Each gives a configuration and its true variance.
PANEL = {
    "quadratic": lambda: built_in("quadratic", dim=4),
    "quadratic, student-t:10": lambda: built_in("quadratic", dim=4, base="student-t:10"),
    "quadratic, student-t:4.5": lambda: built_in("quadratic", dim=4, base="student-t:4.5"),
    "diabetes at the fit, laplace": lambda: built_in("diabetes", at="fit", base="laplace"),
    "breast-cancer at the fit": lambda: built_in("breast-cancer", at="fit"),
    "breast-cancer at the fit, one row": lambda: built_in("breast-cancer", at="fit", **ONE_ROW),
    "breast-cancer at the fit, batches of 8": lambda: built_in("breast-cancer", at="fit", **EIGHT_ROWS),
    "breast-cancer at the fit, stl": lambda: built_in("breast-cancer", at="fit", estimator="stl"),
    "breast-cancer at the fit, taylor": lambda: built_in("breast-cancer", at="fit", estimator="taylor"),
    "breast-cancer at the fit, price": lambda: built_in("breast-cancer", at="fit", estimator="price"),
    "breast-cancer, exponential, one row": lambda: built_in("breast-cancer", base="exponential", **ONE_ROW),
    "fires, one row": lambda: built_in("fires", **ONE_ROW),
    "synthetic-uneven, one row": lambda: built_in("synthetic-uneven", model="linear", **ONE_ROW),
    "eight schools at the fit": lambda: by_quadrature(f"{SCHOOLS}:non_centred", [1], "fit"),
    "standard normal, student-t:4.5, diagonal": lambda: built_in(
        Quadratic(np.eye(4)), base="student-t:4.5", family="diagonal", at=(np.zeros(4), np.eye(4))
    ),
    "eight schools, rotated": lambda: schools_among_more(0),
    "eight schools among 90 more": lambda: schools_among_more(90),
    "two large rows in 50,000": own_uneven_rows,
    "two funnels": lambda: by_quadrature(hard_cases.two_funnels(), [0, 1], hard_cases.TWO_FUNNELS_POINT),
    "Poisson regression": lambda: built_in(
        *hard_cases.counts(), model="poisson", at=hard_cases.POISSON_POINT
    ),
}


class Trials:
    """These are the runs of one case. They share a profiler, so that a model is compiled only once."""

    def __init__(self, config, truth):
        self.config, self.truth, self.prepared = config, truth, prepare(config)
        self.profiler = measuring.make_profiler(config, self.prepared.setup)

    def run(self, seed):
        """Return whether it was weighted, flagged and covered, its two false verdicts, and its error."""
        config = self.config.but(seed=seed)
        with mock.patch.object(measuring, "make_profiler", return_value=self.profiler):
            result = measuring.measure_config(config, in_full=False, prepared=self.prepared)
        table = make_table(Cell("variance", Config("quadratic")).rows(variance_rows(result)))
        miss = result.variance.value - self.truth
        return (
            result.weighted,
            result.heavy_tails,
            abs(miss) <= 2 * result.variance.se,
            bool(result.bias and result.bias.detected),
            len(exceeded_bounds(table)) > 0,
            miss / self.truth,
        )

    def cost(self, seeds):
        """Return the time of the default profile over that of ordinary draws. The two take turns."""
        seconds = np.zeros(2)
        for seed in seeds:
            for i, run in enumerate((self.profiler.run, self.profiler.run_ordinary)):
                begin = time.perf_counter()
                run(self.config.draws, seed)
                seconds[i] += time.perf_counter() - begin
        return seconds[0] / seconds[1]


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=size(200, 2))
    parser.add_argument("--draws", type=int, default=size(10_000, 256))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Case | Weighted | Heavy tails | Covered | Biased | Exceeded | Root mean square error | Cost |")
    for name, make in [*PANEL.items()][: size(None, 5)]:
        config, truth = make()
        trials = Trials(config.but(draws=arguments.draws), truth)
        *flags, errors = np.array([*map(trials.run, range(arguments.seeds))]).T
        counts = " | ".join(str(int(flag.sum())) for flag in flags)
        error, cost = np.sqrt(np.mean(errors**2)), trials.cost(range(min(arguments.seeds, 20)))
        print(f"| {name} | {counts} | {error:.1%} | {cost:.1f} |", flush=True)


if __name__ == "__main__":
    main()
