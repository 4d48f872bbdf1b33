"""How narrow the brackets are on the classification sets, and what they cost. It makes no draws."""

import itertools
import time
import tracemalloc
from typing import Any

from trial_sizes import make_parser, size

from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.threads import limit_threads
from gradnoise.estimators.variational.bases import BASES
from gradnoise.reports.options.config import Config
from gradnoise.reports.options.preparing import prepare

SMALL = ("breast-cancer", "australian", "ionosphere", "sonar")
ALL = (*SMALL, "a1a", "mushrooms")


def width(floor: str, ceiling: str, data: str, memory: bool = False, **options: Any) -> str:
    """Return the ceiling ÷ floor on the variance, with the seconds that all the bounds took on one core."""
    setup = prepare(Config.of(data, **options | size({}, {"rows": 20, "dim": 3}))).setup
    if memory:
        tracemalloc.start()
    with limit_threads(1):
        begin = time.perf_counter()
        values = {bound.name: bound.value for bound in theory(setup).bounds if bound.of == "variance"}
        cost = f"{time.perf_counter() - begin:.1f} s"
    if memory:
        cost = f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        tracemalloc.stop()
    return f"{values[ceiling] / values[floor]:.6f} ({cost})" if floor in values else "left out"


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--brackets", nargs="+", choices=["series", "local"], default=["series", "local"])
    parser.add_argument("--data", nargs="+", default=size(None, ["synthetic"]))
    parser.add_argument(
        "--family", nargs="+", default=size(["dense", "triangular", "diagonal"], ["diagonal"])
    )
    parser.add_argument("--memory", action="store_true", help="Give the peak memory in place of the time.")
    asked = parser.parse_args()
    if "series" in asked.brackets:
        for data, family, at in itertools.product(
            asked.data or ALL, asked.family, ("start", "midway", "fit")
        ):
            options = {"family": family, "at": at, "memory": asked.memory}
            widths = [
                f"{name} {width('series-floor', 'series-ceiling', data, estimator=name, **options)}"
                for name in ("reparam", "stl", "taylor", "price")
            ]
            print(data, family, at, *widths, sep="  ", flush=True)
    for data, family in (
        itertools.product(asked.data or SMALL, asked.family) if "local" in asked.brackets else ()
    ):
        options = {"family": family, "at": "fit", "estimator": "energy", "memory": asked.memory}
        widths = [
            f"{base} {width('local-floor', 'tuned-ceiling', data, base=base, **options)}" for base in BASES
        ]
        print(data, family, *widths, sep="  ", flush=True)


if __name__ == "__main__":
    main()
