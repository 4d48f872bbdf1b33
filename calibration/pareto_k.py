"""How often is the verdict of Pareto k̂ wrong?

A Gaussian q whose variance is 1 − k times a Gaussian posterior's has the true shape k. Eight schools has no
known one, so its rows show only how steady the verdict is.
"""

from collections import Counter

import numpy as np
from trial_sizes import make_parser, size

from gradnoise.estimators import Quadratic
from gradnoise.estimators.fitting.coverage import coverage
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=size(100, 1))
    seeds = range(parser.parse_args().seeds)
    cases = {
        f"true shape {k}": Config(Quadratic([1.0]), at=([0.0], [[np.sqrt(1 - k)]]))
        for k in (0.5, 0.6, 0.8, 0.9)
    }
    cases |= {name: Config(name, at="fit") for name in ("eight-schools-centred", "eight-schools-non-centred")}
    print("| Case | Mean k̂ | Spread | Stated error | adequate | unclear | poor |")
    for name, config in cases.items():
        setup = prepare(config).setup
        found = [coverage(setup.model, setup.base, setup.point, seed) for seed in seeds]
        shapes, verdicts = [each.pareto_k for each in found], Counter(each.verdict for each in found)
        figures = [
            f"{x:.2f}" for x in (np.mean(shapes), np.std(shapes), np.mean([each.se for each in found]))
        ]
        counts = [verdicts[verdict] for verdict in ("adequate", "unclear", "poor")]
        print("", name, *figures, *counts, "", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
