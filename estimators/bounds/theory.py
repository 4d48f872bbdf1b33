"""`theory` gathers a setup's exact values and bounds, and carries them over to its batch and particles."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple

from gradnoise.datasets.errors import option

from ..arrays import squared
from ..memory_budget import largest_dimension
from ..models.likelihoods.linear import Linear
from ..models.regression import Regression
from ..setup import Setup
from ..variational.bases import GAUSSIAN
from ..variational.families import DIAGONAL
from .affine import OneRow, affine_esn
from .exact import mean_gradient, one_row, quadratic_variance, true_gradient, true_gradient_error
from .forms import FORMS, PLAIN, Form
from .kinds import BOUNDS, Bound, Range, proved_limit
from .local import local_integrals, local_refusal
from .matrix_free_rows import MatrixFreeRows
from .residual import residual_bounds
from .series import AIM, series_bracket, series_refusal
from .series_rows import FullRows, Rows
from .smooth import smoothness_bounds


class Exact(NamedTuple):
    esn: float
    variance: float


@dataclass(frozen=True)
class Theory:
    exact: Exact | None = None
    bounds: tuple[Bound, ...] = ()
    note: str = ""  # why there are no bounds, or why some are left out

    @property
    def floor(self) -> float:
        """The variance is proved to be at least this, which is 0 if nothing more is known."""
        return proved_limit(self.bounds, self.exact.variance if self.exact else None, "lower", default=0.0)

    @property
    def ceiling(self) -> float:
        """The variance is proved to be at most this, which is infinite if nothing is known."""
        return proved_limit(self.bounds, self.exact.variance if self.exact else None, "upper", default=inf)


def theory(setup: Setup) -> Theory:
    if setup.coordinates != "plain":
        return Theory(note=f"No bound covers {setup.coordinates} coordinates.")
    if setup.noise != "iid" and setup.particles > 1:
        return Theory(note=f"No bound covers {setup.noise} noise, whose particles depend on each other.")
    if (form := FORMS.get(setup.estimator.pathwise or "")) is None:
        return Theory(note=f"No bound covers the {setup.estimator.name} estimator.")
    if isinstance(setup.model, Regression) and setup.model.matrix_free:
        return _matrix_free_theory(setup, setup.model, form)
    known = _energy_theory(setup) if form is PLAIN else _rival_theory(setup, form)
    series = _series(setup, form, known.exact if setup.model.quadratic else None)
    note = " ".join(filter(None, ["" if series.bounds else known.note, series.note]))
    return Theory(known.exact or series.exact, known.bounds + series.bounds, note)


def _matrix_free_theory(setup: Setup, model: Regression, form: Form) -> Theory:
    """Gather the bounds that need no d × d matrix. A linear regression's series is exact, on any base."""
    bounds: list[Bound] = []
    notes, linear = [], isinstance(model, Linear)
    limit = largest_dimension(setup.family.matrix_share)
    if form is PLAIN and not model.grows_exponentially:
        notes.append(
            f"The matrix and local bounds are left out, because the {setup.family.name} family makes no "
            f"d × d matrix beyond {limit:,} dimensions."
        )
        if constants := model.smoothness:
            convert = _Conversion(setup)
            bounds = [each for bound in smoothness_bounds(setup, constants) for each in convert(bound)]
        else:
            notes.append(f"So are those from smoothness, because the mode was not found. {_scale_the_data()}")
    if form.less_score and setup.family is not DIAGONAL:
        series = Theory(
            note=f"The bounds on {setup.estimator.name} need a d × d matrix, and the {setup.family.name} "
            f"family makes none beyond {limit:,} dimensions."
        )
    elif setup.base is GAUSSIAN or (linear and not form.less_score):
        series = _bracket(setup, model, form, MatrixFreeRows)
    else:
        series = Theory(note="The series bracket needs a Gaussian base.")
    return Theory(series.exact, (*bounds, *series.bounds), " ".join(filter(None, [series.note, *notes])))


def _energy_theory(setup: Setup) -> Theory:
    if (constants := setup.model.smoothness) is None:
        return Theory(note="There are no bounds, because the model gives no smoothness constants.")
    convert = _Conversion(setup)
    # The smoothness bounds keep to closed forms, so that their values never depend on a limit on work.
    closed_form = bool(setup.model.quadratic) or setup.base is GAUSSIAN
    bounds = [each for bound in smoothness_bounds(setup, constants) for each in convert(bound, closed_form)]
    bounds += [each for bound in _local_bounds(setup, convert) for each in convert(bound)]
    note = "" if bounds else "There are no bounds, because the model gives no constants for its rows."
    exact, ends = convert.exact(), {b.name: b.value for b in bounds if b.of == "variance"}
    if exact and not closed_form and ends["local-ceiling"] > AIM * ends["local-floor"]:
        exact = None  # the integrals' error is not small beside this variance
    return Theory(exact, tuple(bounds), note or local_refusal(setup))


def _rival_theory(setup: Setup, form: Form) -> Theory:
    if (variance := quadratic_variance(setup, form)) is not None:
        return Theory(Exact(variance + sum(map(squared, true_gradient(setup) or ())), variance))
    if isinstance(setup.model, Regression) and setup.base is GAUSSIAN:
        return Theory()
    return Theory(
        note=f"The bounds on {setup.estimator.name} need a built-in regression and a Gaussian base."
    )


def _series(setup: Setup, form: Form, exact: Exact | None) -> Theory:
    """A quadratic's series ends at the first degree, so its bracket is its `exact` value."""
    model = setup.model
    if exact and (setup.base is GAUSSIAN or form is not PLAIN):
        return Theory(bounds=_series_bounds(Range.at(exact.esn), Range.at(exact.variance)))
    if setup.base is not GAUSSIAN or not isinstance(model, Regression):
        return Theory()
    return _bracket(setup, model, form, FullRows)


def _bracket(
    setup: Setup, model: Regression, form: Form, rows: Callable[[Setup, Regression], Rows]
) -> Theory:
    """Compute the series bracket with the linear algebra of `rows`, and say why if it is wide or left out."""
    if reason := series_refusal(model):
        return Theory(note=reason)
    if (bracket := series_bracket(rows(setup, model), form)) is None:
        return Theory(
            note=f"The series bracket is left out, because it overflows float64. {_scale_the_data()}"
        )
    variance, esn, degree = bracket
    note, holds = "", f"The series bracket holds, but is wider than {AIM - 1:.0%}"
    if variance.high > AIM * variance.low and degree:
        note = (
            f"{holds}: it stopped at degree {degree}, its limit for {model.n:,} rows. It narrows slowly "
            "where q leaves a row's predictor very uncertain, as with unscaled features."
        )
    elif variance.high > AIM * variance.low:
        note = f"{holds}, because the variance is too small beside the error allowed for in its integrals."
    # With one row or a linear model nothing is truncated, and only rounding parts the two ends.
    agree = (setup.share == 1 or isinstance(model, Linear)) and variance.high <= (1 + 1e-4) * variance.low
    exact = Exact(sum(esn) / 2, sum(variance) / 2) if agree else None
    return Theory(exact, _series_bounds(esn, variance), note)


def _scale_the_data() -> str:
    return f"Use {option('standardize', True)}."


def _series_bounds(esn: Range, variance: Range) -> tuple[Bound, ...]:
    return tuple(
        Bound(name, BOUNDS[name].side, of, float(ends[place]), "proved")
        for place, name in enumerate(("series-floor", "series-ceiling"))
        for of, ends in (("esn", esn), ("variance", variance))
    )


class _Conversion:
    """This converts the one-particle energy estimator's ESN to the setup's own variance and ESN.

    K particles on one batch have variance V/K + (1 − 1/K)·D, where D is the part due to the batch alone.
    The entropy's gradient is a constant: it moves the ESN and leaves the variance.
    """

    def __init__(self, setup: Setup) -> None:
        self.setup, self.share = setup, setup.share
        self.mean = mean_gradient(setup)
        self.row = one_row(setup) if self.share else OneRow(0.0, 0.0)
        if self.mean and self.row:
            self.P = setup.family.pattern(setup.model.d)
            self.energy_mean = squared(self.mean[0]) + squared(self.P * self.mean[1])
            self.own_mean = sum(map(squared, true_gradient(setup) or ()))
            self.data_part = self.share * (self.row.mean_square - self.energy_mean)

    def in_batch(self, full_batch_esn: float) -> float:
        assert self.row is not None
        return (1 - self.share) * full_batch_esn + self.share * self.row.esn

    def from_esn(self, esn: float, own_mean: float) -> Exact:
        K = self.setup.particles
        variance = (esn - self.energy_mean) / K + (1 - 1 / K) * self.data_part
        return Exact(variance + own_mean, max(variance, 0.0))

    def exact(self) -> Exact | None:
        if self.mean and self.setup.model.quadratic:
            esn = self.in_batch(affine_esn(*self.mean, self.setup.base, self.P))
            return self.from_esn(esn, self.own_mean)
        return self.from_esn(self.row.esn, self.own_mean) if self.share == 1 and self.row else None

    def __call__(self, bound: Bound, use_mean: bool = True) -> Iterator[Bound]:
        for of, value in self._values(bound, use_mean).items():
            yield bound._replace(of=of, value=max(float(value), 0.0))

    def _values(self, bound: Bound, use_mean: bool) -> dict[str, float]:
        K = self.setup.particles
        if bound.of == "variance":
            return {"variance": bound.value / K}
        if self.mean and use_mean:
            own_mean = Range.at(self.own_mean).widened(true_gradient_error(self.setup))
            return self.from_esn(
                bound.value, own_mean.high if bound.side == "upper" else own_mean.low
            )._asdict()
        variance = {"variance": bound.value if self.share else bound.value / K}
        return variance if self.setup.has_entropy else {"esn": bound.value} | variance


def _local_bounds(setup: Setup, convert: _Conversion) -> Iterator[Bound]:
    if integrals := local_integrals(setup):
        assert isinstance(setup.model, Regression)
        full = setup.share < 1
        floor = integrals.projected_esn if full else 0.0
        rests = residual_bounds(setup.model, integrals.residuals) if full else (0.0, 0.0)
        yield Bound("local-floor", "lower", "esn", integrals.widened(convert.in_batch(floor), -1), "proved")
        for name, rest in zip(("local-ceiling", "tuned-ceiling"), rests, strict=True):
            yield Bound(name, "upper", "esn", integrals.widened(convert.in_batch(floor + rest), 1), "proved")
    elif convert.mean:  # on a quadratic, g is its own projection
        esn = convert.in_batch(affine_esn(*convert.mean, setup.base, convert.P))
        yield Bound("local-floor", "lower", "esn", esn, "proved")
        yield Bound("local-ceiling", "upper", "esn", esn, "proved")
