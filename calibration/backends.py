"""Can the backend verdict be trusted? Run one study again and again, and set the runs against each other.

The study has clear leads and near ties. Two runs agree on a ratio if their 95% intervals overlap or, more
strictly, if their difference is within the two intervals' half-widths added in quadrature.
"""

import itertools
import math
import statistics
from collections import Counter

from trial_sizes import TINY, make_parser, size

from gradnoise.estimators.timing.ratios import Ratio
from gradnoise.reports import run
from gradnoise.reports.html.sweeps import sweep_views
from gradnoise.reports.results.backend_verdict import BackendVerdict

STUDY = {
    "measure": "time",
    "backend": ["numpy", "jax", "torch"],
    "sweep": [
        {"name": "Real data", "data": "breast-cancer", "family": ["dense", "triangular"]},
        {"name": "Map", "data": "synthetic", "dim": [32, 256], "particles": [1, 64]},
    ],
}
TINY_STUDY = {"measure": "time", "backend": ["numpy", "jax"], "data": "quadratic"}


def half_width(ratio: Ratio) -> float:
    return math.log(ratio.high / ratio.value)


def opposite(first: BackendVerdict, second: BackendVerdict) -> bool:
    """Say whether each run shows the other's best backend to be slower than its own."""
    names = [{each.name for each in verdict.fastest} for verdict in (first, second)]
    return first.best.name not in names[1] and second.best.name not in names[0]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--runs", type=int, default=size(10, 2))
    runs = []
    for _ in range(parser.parse_args().runs):
        runs.append(
            [
                verdict
                for view in sweep_views(run(size(STUDY, TINY_STUDY), quick=TINY).table)
                for _, verdict in view.contests
            ]
        )
        print(" | ".join("/".join(each.name for each in verdict.fastest) for verdict in runs[-1]), flush=True)
    widths: list[float] = []
    overlap, strict, opposites = [], [], 0
    for verdicts in zip(*runs, strict=True):
        opposites += sum(opposite(*pair) for pair in itertools.combinations(verdicts, 2))
        for name in ("jax", "torch"):
            ratios = [
                each.ratio
                for verdict in verdicts
                for each in verdict.times
                if each.name == name and each.ratio
            ]
            widths += map(half_width, ratios)
            for a, b in itertools.combinations(ratios, 2):
                difference = abs(math.log(a.value / b.value))
                overlap.append(difference <= half_width(a) + half_width(b))
                strict.append(difference <= math.hypot(half_width(a), half_width(b)))
    print(
        f"Of {len(overlap)} pairs, {statistics.mean(overlap):.1%} overlap and {statistics.mean(strict):.1%} "
        "agree strictly."
    )
    print(f"Pairs of runs that name opposite winners: {opposites}")
    print(f"The median interval is ±{math.expm1(statistics.median(widths)):.1%}.")
    print(f"Verdicts: {dict(Counter(verdict.outcome for verdicts in runs for verdict in verdicts))}")


if __name__ == "__main__":
    main()
