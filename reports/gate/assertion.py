"""One assertion for a library's own tests."""

import math
import numbers
import warnings
from typing import Any

from gradnoise.datasets.errors import InputError, InputWarning
from gradnoise.estimators.finished import FinishedGradient
from gradnoise.estimators.measuring.moments import Estimate
from gradnoise.estimators.rules.objectives import objective_of

from ..measurement.measuring import measure_config
from ..measurement.record import Measurement
from ..options.config import Config
from ..options.preparing import configure
from ..options.user_code import find_estimator
from ..wording import number, with_error
from .judging import VARIANCE_RATIO

ERRORS = 4.0  # standard errors by which a variance must exceed its limit
LEAST_SEEN = (
    1.5  # the assertion does not pass unless this multiple of the limit would probably have failed it
)


def assert_estimator(
    estimator: Any, data: Any, y: Any = None, *, no_noisier_than: Any = None, **options: Any
) -> Measurement:
    """Assert that an estimator is unbiased, and no noisier than it should be. It returns the measurement.

    `data` and `options` are those of `measure`, and must describe what the estimator does, such as its
    family and particles. `no_noisier_than` is a variance or another estimator. By default it is the one that
    the estimator `implements`, or else its objective's reference, which for the ELBO is `reparam`.

    Raises:
        AssertionError: It is biased or too noisy, or the draws allow no verdict.
    """
    __tracebackhide__ = True  # for pytest
    config = configure(data, y, options | {"estimator": estimator})
    rule = find_estimator(config.estimator)
    if no_noisier_than is None:
        declared = rule.implements if isinstance(rule, FinishedGradient) else None
        no_noisier_than = declared or objective_of(rule).references[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(heavy tails|missed rare)", InputWarning)  # the verdict says so
        limit, source = _limit(config, no_noisier_than)
        result = measure_config(config, in_full=False)
    if fault := _bias_fault(result) or _variance_fault(result, limit, source):
        raise AssertionError(f"{rule.name} {fault}")
    return result


def _limit(config: Config, standard: Any) -> tuple[Estimate, str]:
    """The variance that must not be exceeded, and where it comes from."""
    if isinstance(standard, numbers.Real):
        if isinstance(standard, bool) or not 0 <= float(standard) < math.inf:
            raise InputError(f"no_noisier_than must be a variance or an estimator, not {standard!r}.")
        return Estimate(float(standard), 0.0), "the limit is"
    rule, own = find_estimator(standard), find_estimator(config.estimator)
    if objective_of(rule) is not objective_of(own):
        raise InputError(
            f"{own.name} is for {objective_of(own).title} and {rule.name} for {objective_of(rule).title}, so "
            "their variances cannot be compared."
        )
    other = config.but(estimator=rule, backend="auto", seed=(config.seed + 1009) % 2**31)
    found = measure_config(other, in_full=False)
    ceilings = [b.value for b in found.bounds if (b.side, b.of, b.status) == ("upper", "variance", "proved")]
    ceiling = found.exact.variance if found.exact else min(ceilings, default=math.inf)
    if ceiling < math.inf and (found.heavy_tails or ceiling < found.variance.value + 2 * found.variance.se):
        return Estimate(ceiling, 0.0), f"{rule.name} is proved to have at most"
    error = math.inf if found.heavy_tails else found.variance.se
    return Estimate(found.variance.value, error), f"{rule.name} has"


def _bias_fault(result: Measurement) -> str | None:
    if (bias := result.bias) is None:
        return f"could not be tested for bias. {result.bias_note or 'It is the reference itself.'}"
    if bias.detected:
        where = "at a second point nearby " if bias.second_point else ""
        return (
            f"is biased: {where}its mean is {bias.z:.1f} standard errors from the {bias.reference} gradient."
        )
    return None


def _variance_fault(result: Measurement, limit: Estimate, source: str) -> str | None:
    (value, se), allowed = result.variance, VARIANCE_RATIO * (math.sqrt(limit.value) + result.rounding) ** 2
    both = (
        f"its variance is {with_error(value, se)}, and {source} {with_error(limit.value, limit.se or None)}"
    )
    if value - allowed > ERRORS * math.hypot(se, limit.se):
        times = f" That is {number(value / limit.value)} times as much." if limit.value else ""
        return f"is too noisy: {both}.{times}"
    if math.isinf(limit.se):
        return f"could not be judged: {both}, but with heavy tails. Use another point or no_noisier_than."
    if value + ERRORS * math.hypot(se, limit.se) > LEAST_SEEN * allowed:
        return f"could not be judged: {both}, which is too uncertain. Use more draws."
    return None
