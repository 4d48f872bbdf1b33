"""Do Stan and PyMC models fit as well as the built-in ones, and how often is the check of twins wrong?

fits   The best triangular q of each posterior against the reference, built in and through Stan and PyMC.
twins  Each pair of statements must agree, and must differ once one prior's scale is changed.
"""

import itertools

import numpy as np
import ported
from trial_sizes import make_parser, size

from gradnoise.datasets import InputError
from gradnoise.estimators.fitting.twins import DifferentPosteriors
from gradnoise.reports import check_twins, measure
from gradnoise.reports.options.posteriors import POSTERIORS

NAMES = size([*ported.SOURCES], ["eight-schools-non-centred"])


def fits():
    for name in NAMES:
        reference, found = POSTERIORS[name].reference().moments, []
        for model in (name, ported.in_stan(name), *size([ported.in_pymc], [])):
            model = model(name) if callable(model) else model
            draws = measure(model, at="fit", family="triangular", draws=64).fit.draws
            pairs = [(draws[site], mean, sd) for site, (mean, sd) in reference.items()]
            error = max(np.max(abs(x.mean(0) - mean) / sd) for x, mean, sd in pairs)
            found.append(f"{error:.2f} and {min(np.min(x.std(0) / sd) for x, _, sd in pairs):.2f}")
        print(f"{name}: worst error of a mean and least spread, built in, Stan, PyMC: {'; '.join(found)}")


def outcome(first, second):
    try:
        return f"same within {check_twins(first, second).nats:.0e}"
    except DifferentPosteriors as error:
        return f"different: {str(error).split('. ')[1]}"
    except InputError as error:
        return f"cannot tell: {error}"


def twins():
    for name in NAMES:
        other = size(ported.in_pymc, ported.in_stan)(name)
        for pair in itertools.permutations([ported.in_stan(name), other]):
            print(f"{name}, {pair[0].name} and {pair[1].name}: {outcome(*pair)}")
        for wider in size((2, 1.1, 1.01), (2,)) if name in ported.CHANGED else ():
            found = outcome(other, ported.in_stan(name, wider))
            print(f"{name}, with the scale of {ported.CHANGED[name]} times {wider}: {found}")


if __name__ == "__main__":
    parts = {"fits": fits, "twins": twins}
    parser = make_parser(__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        part()
