"""The catalogue's posteriors: each joins a model to its data and, where there is one, to the true answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from gradnoise.datasets.posteriors import EIGHT_SCHOOLS, FILES, Arrays, Files
from gradnoise.estimators.models.model import Model
from gradnoise.estimators.models.posteriors.eight_schools import EightSchools, exact_moments
from gradnoise.estimators.models.posteriors.garch import Garch
from gradnoise.estimators.models.posteriors.gaussian_process import GaussianProcessCounts
from gradnoise.estimators.models.posteriors.mixture import GaussianMixture
from gradnoise.estimators.models.posteriors.normal_regression import Autoregression, Earnings


@dataclass(frozen=True)
class Reference:
    """Each site's true posterior mean and, below it, its standard deviation."""

    moments: Arrays
    draws: float = np.inf  # that they were estimated from


@dataclass(frozen=True)
class CataloguePosterior:
    make: Callable[[str], Model]  # given its name
    reference: Callable[[], Reference]
    n: int
    d: int
    about: str
    credit: str


def _from_draws(files: Files) -> Reference:
    draws = files.load_draws()
    moments = {site: np.array([x.mean(0), x.std(0, ddof=1)]) for site, x in draws.items()}
    return Reference(moments, len(next(iter(draws.values()))))


def _downloaded(
    data: str, build: Callable[[str, Arrays], Model], n: int, d: int, about: str, credit: str = ""
) -> CataloguePosterior:
    files, credit = FILES[data], f"{credit}, via posteriordb" if credit else "posteriordb"
    return CataloguePosterior(
        lambda name: build(name, files.load_data()), partial(_from_draws, files), n, d, about, credit
    )


def _eight_schools(centred: bool, about: str) -> CataloguePosterior:
    return CataloguePosterior(
        lambda name: EightSchools(name, **EIGHT_SCHOOLS, centred=centred),
        lambda: Reference(exact_moments(**EIGHT_SCHOOLS)),
        8,
        10,
        about,
        "Rubin 1981",
    )


# fmt: off
POSTERIORS = {
    "eight-schools-centred": _eight_schools(True, "a hierarchy, whose posterior is a funnel"),
    "eight-schools-non-centred": _eight_schools(False, "the same posterior, with the funnel undone"),
    "ark": _downloaded(
        "arK", lambda name, data: Autoregression(name, data["y"], int(data["K"])),
        195, 7, "an autoregression with five lags",
    ),
    "garch": _downloaded(
        "garch", lambda name, data: Garch(name, data["y"], float(data["sigma1"])),
        0, 4, "a time series whose variance moves",
    ),
    "gp-poisson": _downloaded(
        "gp_pois_regr", lambda name, data: GaussianProcessCounts(name, data["x"], data["k"]),
        11, 13, "counts under a Gaussian process",
    ),
    "gaussian-mixture": _downloaded(
        "low_dim_gauss_mix", lambda name, data: GaussianMixture(name, data["y"]),
        1000, 5, "a mixture of two Gaussians",
    ),
    "earnings": _downloaded(
        "earnings", lambda name, data: Earnings(name, data["height"], data["earn"]),
        1192, 3, "a badly scaled regression of dollars on inches", "Gelman and Hill 2007",
    ),
}
# fmt: on
