"""How often does a variance's interval miss the truth in silence, and how often is a verdict false?

Every estimator here is unbiased and every bound holds, so each "biased" or "exceeded" is false. The truth is
the exact variance, or the middle of the series bracket, or else 5,000,000 draws.
`fires` needs the paper's data.
"""

import warnings
from pathlib import Path

import numpy as np
from trial_sizes import make_parser, size

from gradnoise.reports.measurement.measuring import measure_config
from gradnoise.reports.measurement.rows import variance_rows
from gradnoise.reports.options.config import Config
from gradnoise.reports.results.bound_checks import exceeded_bounds
from gradnoise.reports.results.cells import Cell
from gradnoise.reports.results.table import make_table

SCHOOLS = f"{Path(__file__).parents[1]}/examples/eight_schools.py"
ONE_ROW = {"sampling": "uniform"}
PANEL = {
    "quadratic": Config("quadratic", dim=4),
    "quadratic, student-t:10": Config("quadratic", dim=4, base="student-t:10"),
    "quadratic, student-t:4.5": Config("quadratic", dim=4, base="student-t:4.5"),
    "diabetes at the fit, laplace": Config("diabetes", at="fit", base="laplace"),
    "breast-cancer at the fit": Config("breast-cancer", at="fit"),
    "breast-cancer at the fit, one row": Config("breast-cancer", at="fit", **ONE_ROW),
    "breast-cancer at the fit, stl": Config("breast-cancer", at="fit", estimator="stl"),
    "breast-cancer at the fit, taylor": Config("breast-cancer", at="fit", estimator="taylor"),
    "breast-cancer at the fit, price": Config("breast-cancer", at="fit", estimator="price"),
    "breast-cancer at the fit, batches of 8": Config("breast-cancer", at="fit", batch_size=8, **ONE_ROW),
    "breast-cancer, exponential, one row": Config("breast-cancer", base="exponential", **ONE_ROW),
    "fires, one row": Config("fires", **ONE_ROW),
    "synthetic-uneven, one row": Config("synthetic-uneven", model="linear", **ONE_ROW),
    "eight schools at the fit": Config(f"{SCHOOLS}:non_centred", at="fit"),
}


def trial(config, truth):
    """Return whether the run warned, whether its interval covered, and its two false verdicts."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = measure_config(config, in_full=False)
    table = make_table(Cell("variance", config).rows(variance_rows(result)))
    return (
        result.heavy_tails or any("proved floor" in str(warning.message) for warning in caught),
        abs(result.variance.value - truth) <= 2 * result.variance.se,
        bool(result.bias and result.bias.detected),
        len(exceeded_bounds(table)) > 0,
    )


def true_variance(config):
    result = measure_config(config, in_full=False)
    if result.exact:
        return result.exact.variance
    ends = [b.value for b in result.bounds if b.name.startswith("series") and b.of == "variance"]
    if ends:
        return np.mean(ends)
    return measure_config(config.but(draws=5_000_000, seed=10**6), in_full=False).variance.value


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=size(200, 2))
    parser.add_argument("--draws", type=int, default=size(10_000, 256))
    arguments = parser.parse_args()
    print("| Case | Warned | Covered | Missed in silence | Biased | Exceeded |")
    for name, config in [*PANEL.items()][: size(None, 5)]:
        config = config.but(backend="auto" if SCHOOLS in config.data else "numpy", draws=arguments.draws)
        with warnings.catch_warnings(action="ignore"):
            truth = true_variance(config)
        warned, covered, *false = np.array(
            [trial(config.but(seed=s), truth) for s in range(arguments.seeds)]
        ).T
        counts = [x.sum() for x in (warned, covered, ~warned & ~covered, *false)]
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)


if __name__ == "__main__":
    main()
