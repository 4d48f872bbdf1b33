"""One assertion for a library's own tests."""

import math
import numbers
import warnings
from typing import Any

from gradnoise.datasets.errors import InputError, InputWarning
from gradnoise.estimators.profiling.matching import Standard, VarianceMatch
from gradnoise.estimators.profiling.moments import Estimate
from gradnoise.estimators.rules.objectives import objective_of
from gradnoise.estimators.rules.rule import Estimator
from gradnoise.estimators.threads import limit_threads

from ..html.display.implements import both_variances
from ..measurement.measuring import measure_config
from ..measurement.profilers import make_profiler
from ..measurement.record import Measurement
from ..options.config import Config
from ..options.preparing import Prepared, configure, prepare
from ..options.user_code import find_estimator
from ..wording import number


def assert_estimator(
    estimator: Any, data: Any, y: Any = None, *, no_noisier_than: Any = None, **options: Any
) -> Measurement:
    """Assert that an estimator is unbiased, and as noisy as it should be, at the start and at the fit.

    `data` and `options` are those of `measure`, and must describe what the estimator does, such as its
    family and particles. With `at`, only that point is judged. An estimator that `implements` another must
    have its variance. Any other must be `no_noisier_than` a variance or another estimator, which by default
    is its objective's reference: `reparam` for the ELBO. A variance is a limit at the first point only.

    Returns:
        The measurement at the first point.

    Raises:
        AssertionError: It is biased, its variance is wrong, or the draws allow no verdict.
    """
    __tracebackhide__ = True  # for pytest
    config = configure(data, y, options | {"estimator": estimator})
    rule = find_estimator(config.estimator)
    limit, implemented = _checked_limit(rule, no_noisier_than), rule.implements
    points = [(config, limit, "")]
    if "at" not in options:
        points.append((config.but(at="fit"), limit if isinstance(limit, Estimator) else None, "At the fit, "))
    results: list[Measurement] = []
    for each, own_limit, where in points:
        with limit_threads(each.threads):
            prepared = prepare(each)
        if where and prepared.fit and not prepared.fit.converged:
            raise AssertionError(
                f"{rule.name} could not be judged at the fit, because the search for it did not converge. "
                'Check that the posterior is proper, or judge one point only, as with at="start".'
            )
        result, against_limit = _measure(each, prepared, own_limit)
        fault = _bias_fault(result, needs_verdict=not results) or _variance_fault(result, against_limit)
        if implemented and not (fault or result.implements):
            fault = f"could not be judged, because {implemented.name} needs second derivatives of the model."
        if fault:
            raise AssertionError(f"{where}{rule.name} {fault}")
        results.append(result)
    return results[0]


def _checked_limit(rule: Estimator, given: Any) -> Estimator | float | None:
    """Return what its variance must not exceed. There is no need of one if it must match another's."""
    if given is None:
        return None if rule.implements else objective_of(rule).references[0]
    if isinstance(given, numbers.Real):
        if isinstance(given, bool) or not 0 <= float(given) < math.inf:
            raise InputError(f"no_noisier_than must be a variance or an estimator, not {given!r}.")
        return float(given)
    other = find_estimator(given)
    if objective_of(other) is not objective_of(rule):
        raise InputError(
            f"{rule.name} is for {objective_of(rule).title} and {other.name} for "
            f"{objective_of(other).title}, so their variances cannot be compared."
        )
    return other


def _measure(
    config: Config, prepared: Prepared, limit: Estimator | float | None
) -> tuple[Measurement, VarianceMatch | None]:
    with warnings.catch_warnings(), limit_threads(config.threads):
        warnings.filterwarnings("ignore", ".*(heavy tails|missed rare)", InputWarning)  # the verdict says so
        result = measure_config(config, in_full=False, prepared=prepared)
        if isinstance(limit, Estimator):
            standard = Standard.of(limit, prepared.setup, result.draws, config.seed)
            found = make_profiler(config, prepared.setup), result.variance, result.heavy_tails
            return result, VarianceMatch.of(*found, standard, result.rounding, from_above=True)
    if limit is None:
        return result, None
    return result, VarianceMatch("", result.variance, Estimate(limit, 0.0), "limit", result.rounding)


def _bias_fault(result: Measurement, needs_verdict: bool) -> str | None:
    """One point must give a verdict. At the fit there is often none, since little but rounding is left."""
    if (bias := result.bias) is None:
        reason = result.bias_note or "It is the reference itself."
        return f"could not be tested for bias. {reason}" if needs_verdict else None
    if bias.detected:
        where = "at a second point nearby " if bias.second_point else ""
        return (
            f"is biased: {where}its mean is {bias.z:.1f} standard errors from the {bias.reference} gradient."
        )
    return None


def _variance_fault(result: Measurement, against_limit: VarianceMatch | None) -> str | None:
    own = result.implements
    for match in filter(None, (own, against_limit)):
        if match.verdict == "noisier":
            if match.expects_zero:
                return f"is too noisy: {both_variances(match)}."
            ratio = number(match.found.value / match.expected.value)
            return f"is too noisy: {both_variances(match)}. That is {ratio} times as much."
    if own and own.verdict == "quieter":
        return f"is not {own.standard}: {both_variances(own)}."
    uncertain = [own] if own and own.verdict == "unclear" else []
    uncertain += [against_limit] if against_limit and against_limit.could_hide(1) else []
    if uncertain:
        return f"could not be judged: {both_variances(uncertain[0])}, which is too uncertain. Use more draws."
    return None
