"""`measure` finds one configuration's variance, its bounds and its time."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gradnoise.datasets.errors import InputWarning, option
from gradnoise.estimators.bounds.theory import theory
from gradnoise.estimators.fitting.not_finite import check_density_under
from gradnoise.estimators.fitting.solution import Solution
from gradnoise.estimators.models.adapters.svi import Svi
from gradnoise.estimators.profiling.bias import cancellation_error, profile_with_bias, with_second_point
from gradnoise.estimators.profiling.matching import VarianceMatch, implemented_standard
from gradnoise.estimators.profiling.profiler import FEWEST_TO_JUDGE, Profile, is_below_floor
from gradnoise.estimators.rules import is_built_in
from gradnoise.estimators.setup import Setup
from gradnoise.estimators.state import updates_to_prepare
from gradnoise.estimators.threads import limit_threads

from ..options.config import Config
from ..options.preparing import Prepared, configure, prepare
from ..options.problems import Problem, params_sentence
from ..progress import progress
from ..wording import heavy_tails_warning
from .entrants import seconds_per_gradient, seconds_per_own_step
from .fitting import Fitted
from .parameters import ParameterNoise
from .profilers import make_profiler
from .quality import Quality
from .record import ESTIMATES, Measurement
from .svi import SviNoise, svi_labels


def measure(data: Any, y: Any = None, **options: Any) -> Measurement:
    """Measure one estimator's gradient noise, with its bounds and its time per gradient.

    `data` is a catalogue name, a file, `file.py:name`, a DataFrame, an array or sparse matrix
    with the target `y`, or a model. `options` are the command line's, with underscores.
    """
    result = measure_config(configure(data, y, options))
    asked = Config.of(data, **options).labels()  # with `y`, these were applied as the data were joined
    return replace(result, options=result.options | {name: asked[name] for name in ("drop", "standardize")})


def measure_config(config: Config, in_full: bool = True, prepared: Prepared | None = None) -> Measurement:
    """A study's cell is not measured `in_full`, since the time and the fit's quality are other tasks."""
    with progress("Draws", config.draw_count) as update, limit_threads(config.threads):
        problem, setup, fit = prepared or prepare(config, takes_svi=True)
        if isinstance(setup.model, Svi):
            return _measure_svi(config, problem, setup, setup.model, update, in_full)
        check_density_under(setup)
        profiler, known = make_profiler(config, setup), theory(setup)
        standard = implemented_standard(setup, min(config.draw_count, Config(None).draw_count), config.seed)
        # A finished function may be under the floor because it is another estimator. Rare draws can explain
        # that only if they trouble the built-in estimator too.
        floor = 0.0 if standard and not standard.profile.needs_weights else known.floor
        test = profile_with_bias(profiler, config.draw_count, config.seed, config.precision, update, floor)
        if not is_built_in(setup.estimator):
            test = with_second_point(test, profiler, config.seed)
        profile, match = test.profile, None
        rounding = cancellation_error(setup, profile.mean, profiler.source.dtype)
        if standard:
            if standard.profile.draws != profile.draws:
                standard = implemented_standard(setup, profile.draws, config.seed) or standard
            match = VarianceMatch.of(profiler, profile.variance, profile.heavy_tails, standard, rounding)
        cause = profiler.cause(profile, config.seed) if profile.variance.value > rounding**2 else None
        seconds = seconds_per_gradient(profiler, profile, config) if in_full else None
        quality = _quality(problem, setup, fit, config) if fit and in_full else None
    if caveat := _caveat(config, profile, floor):
        warnings.warn(caveat, InputWarning, stacklevel=2)
    return Measurement(
        description=problem.description,
        options=config.labels() | {"model": setup.model.name, "backend": profiler.source.name},
        n=setup.model.n,
        d=setup.model.d,
        positive=problem.positive,
        draws=profile.draws,
        **{name: getattr(profile, name) for name in ESTIMATES},
        exact=known.exact,
        bounds=known.bounds,
        bounds_note=known.note,
        heavy_tails=profile.heavy_tails,
        weighted=profile.proposal is not None,
        cause=cause,
        bias=test.bias,
        bias_note=test.note,
        objective=setup.objective.name,
        own_noise=not profiler.source.takes_noise,
        state_updates=updates_to_prepare(setup) if setup.estimator.has_state else 0,
        rounding=rounding,
        implements=match,
        rounded_data=setup.model.rounded_data,
        params_note=params_sentence(problem.original),
        noise=ParameterNoise.of(setup, profile, at_optimum=bool(fit and fit.converged)),
        fit=Fitted(**vars(fit), quality=quality, description=problem.description) if fit else None,
        seconds_per_gradient=seconds,
    )


def _measure_svi(
    config: Config, problem: Problem, setup: Setup, svi: Svi, update: Callable[[int], None], timed: bool
) -> Measurement:
    """Nothing is known of its true gradient or of its variance, so there is no verdict to give."""
    profiler = make_profiler(config, setup)
    profile = profiler.run(config.draw_count, config.seed, config.precision, progress=update)
    if caveat := _caveat(config, profile, 0.0):
        warnings.warn(caveat, InputWarning, stacklevel=3)
    labels = svi_labels(svi)
    return Measurement(
        description=problem.description,
        n=0,
        d=svi.d,
        positive=None,
        exact=None,
        bounds=(),
        bias=None,
        fit=None,
        objective=labels.pop("objective"),
        options=config.labels() | labels,
        draws=profile.draws,
        **{name: getattr(profile, name) for name in ESTIMATES},
        bounds_note="There are no bounds, because none covers a library's own guide and loss.",
        heavy_tails=profile.heavy_tails,
        own_noise=True,
        noise=SviNoise.of_svi(svi, profile),
        seconds_per_gradient=seconds_per_own_step(profiler.source) if timed else None,
    )


def _quality(problem: Problem, setup: Setup, fit: Solution, config: Config) -> Quality:
    optimum = fit.point if fit.converged else None
    return Quality.of(problem, setup.base, fit.point, fit.status, optimum=optimum, seed=config.seed)


def _caveat(config: Config, profile: Profile, floor: float) -> str | None:
    value, se = profile.variance
    if profile.draws >= FEWEST_TO_JUDGE and is_below_floor(profile.variance, floor):
        other_remedy = "" if config.sampling == "full" else f", or use {option('sampling', 'optimal-matrix')}"
        return (
            f"The measured variance, {value:.3g}, is below a proved floor of {floor:.3g}: the draws "
            "have missed rare large gradients, so the estimates and their errors are too small. "
            f"Raise {option('draws')}{other_remedy}."
        )
    if profile.heavy_tails:
        return heavy_tails_warning()
    if config.precision and se > config.precision * value:
        return (
            f"Stopped at {profile.draws:,} draws with a relative error of {se / value:.2g}. "
            f"Raise {option('draws')}."
        )
    return None
