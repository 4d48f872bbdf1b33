"""One configuration's measurement, and how it is shown."""

import math
from dataclasses import asdict, dataclass, field
from html import escape
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gradnoise.estimators.bounds.kinds import Bound
from gradnoise.estimators.bounds.theory import Exact, Theory
from gradnoise.estimators.fitting.optimum import Fit
from gradnoise.estimators.profiling.bias import Bias
from gradnoise.estimators.profiling.matching import VarianceMatch
from gradnoise.estimators.profiling.moments import Estimate

from ..html import figures
from ..html.content import Answer, CaptionedFigure, Section, Statement, Table
from ..html.page import render_page, this_machine, write_page
from ..wording import EPOCHS, STATE, counted, duration, number, paragraphs, precision, with_error
from .implements import match_fields, match_sentence
from .parameters import ParameterNoise
from .quality import Quality, WithQuality
from .tables import data_frame

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

ESTIMATES = ("esn", "variance", "esn_m", "variance_m", "esn_C", "variance_C")
MOST_DRAWN = 10  # sites in the figure


@dataclass(frozen=True, eq=False)
class CheckedFit(Fit, WithQuality):
    """The optimum, with how good a fit it is."""

    quality: Quality | None = None

    def to_dict(self) -> dict[str, Any]:
        found = {"elbo": self.elbo._asdict(), "converged": self.converged, "method": self.method}
        return found | (self.quality.to_dict() if self.quality else {})


@dataclass(frozen=True, repr=False)
class Measurement:
    """ESN is the expected squared norm of the gradient, and variance the trace of its covariance.

    The names ending in _m and _C are the parts due to the location and to the scale.
    """

    description: str
    options: dict[str, Any]  # with the model and the backend as they were resolved
    n: int
    d: int
    positive: str | None
    draws: int
    esn: Estimate
    variance: Estimate
    esn_m: Estimate
    variance_m: Estimate
    esn_C: Estimate
    variance_C: Estimate
    exact: Exact | None
    bounds: tuple[Bound, ...]
    bounds_note: str  # why there are none, or why some are left out
    bias: Bias | None
    fit: CheckedFit | None
    seconds_per_gradient: Estimate | None
    heavy_tails: bool = False  # if so, the standard errors cannot be trusted
    bias_note: str = ""  # why there is no verdict on bias, or what it leaves out
    objective: str = "elbo"  # what the gradient is of
    own_noise: bool = False  # whether it is a finished function, which draws its own
    state_updates: int = 0  # those that prepared the estimator's state, which was then held fixed
    rounding: float = 0.0  # how far rounding alone may move the root of the variance or of the ESN
    rounded_data: tuple[str, ...] = ()  # the model's arrays that were in float32 before it was run
    params_note: str = ""  # the values of its `param` sites, in words
    implements: VarianceMatch | None = None  # a finished function's variance beside its built-in twin's
    noise: ParameterNoise = field(kw_only=True, compare=False)

    @property
    def parameters(self) -> "pd.DataFrame":
        """The noise in each coordinate's gradient, by name."""
        return data_frame(self.noise.coordinates())

    @property
    def sites(self) -> "pd.DataFrame":
        """The same for each site, with the noisiest first."""
        return data_frame(self.noise.sites())

    def figure(self) -> "Figure":
        """The noise in each parameter, as a Matplotlib figure."""
        return self._figure().figure

    def write(self, path: str | PathLike[str]) -> None:
        """Save the measurement as one self-contained HTML page."""
        (headline, *rest), (noisiest, *others) = self._answer(), self._statements()
        answers = [
            Answer("evidence", "How noisy is the gradient?", headline, " ".join(rest)),
            Answer("evidence", "Which parameter is noisy?", noisiest.headline, noisiest.text),
        ]
        totals = Table("The whole gradient", ["", "variance", "expected squared norm"], self.estimates())
        evidence = Section(
            "evidence", "The evidence", figures=[self._figure()], tables=[totals, *self.tables(1000)]
        )
        write_page(
            Path(path),
            render_page(
                "The gradient's noise",
                self._setting(),
                others,
                answers,
                [evidence],
                appendices=[this_machine()],
            ),
        )

    def _figure(self) -> CaptionedFigure:
        return figures.parameter_figure(*self.noise.groups(MOST_DRAWN))

    def tables(self, most: int) -> list[Table]:
        """Of the parameters' noise and of any fit, with at most so many rows."""
        quality = self.fit and self.fit.quality
        return [self.noise.table(most), *([quality.table(most)] if quality else [])]

    def _statements(self) -> list[Statement]:
        quality = self.fit and self.fit.quality
        return [self.noise.statement(), *(quality.statements() if quality else [])]

    def to_dict(self) -> dict[str, Any]:
        """What `gradnoise measure --json` prints."""
        plain = (
            "description",
            "options",
            "n",
            "d",
            "positive",
            "draws",
            "bounds_note",
            "heavy_tails",
            "bias_note",
            "objective",
            "state_updates",
        )
        records = {name: getattr(self, name) for name in (*ESTIMATES, "exact", "seconds_per_gradient")}
        bias, fit = self.bias, self.fit
        return {
            "version": 1,
            **{name: getattr(self, name) for name in plain},
            **{name: record and record._asdict() for name, record in records.items()},
            "bounds": [bound._asdict() for bound in self.bounds],
            "bias": bias and asdict(bias) | {"detected": bias.detected},
            "implements": self.implements and match_fields(self.implements),
            "fit": fit and fit.to_dict(),
            **self.noise.to_dict(),
        }

    def __repr__(self) -> str:
        o = self.options
        return f"<Measurement of {o['estimator']} on {o['data']}: variance {with_error(*self.variance)}>"

    def __str__(self) -> str:
        said = [f"{each.headline} {each.text}" for each in self._statements()]
        return paragraphs([" ".join(self._answer()), *said, self._setting()])

    def _repr_html_(self) -> str:
        headline, *rest = map(escape, self._answer())
        rows = "".join(
            "<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in self.estimates()
        )
        said = "".join(
            f"<p><strong>{escape(each.headline)}</strong> {escape(each.text)}</p>"
            for each in self._statements()
        )
        return (
            f"<div><p><strong>{headline}</strong> {' '.join(rest)}</p>{said}"
            f"<p>{escape(self._setting())}</p>"
            f"<table><tr><th></th><th>variance</th><th>expected squared norm</th></tr>{rows}</table></div>"
        )

    def estimates(self) -> list[list[str]]:
        """Rows of a label, the variance and the expected squared norm."""
        rows = [
            [label, *(with_error(*getattr(self, of + part)) for of in ("variance", "esn"))]
            for label, part in (("measured", ""), ("  in m", "_m"), ("  in C", "_C"))
        ]
        if self.exact:
            rows.append(["exact", number(self.exact.variance, 6), number(self.exact.esn, 6)])
        return rows

    def _answer(self) -> list[str]:
        doubt = ", but heavy tails make that uncertain, and probably too small" if self.heavy_tails else ""
        sentences = [f"The gradient's variance is {with_error(*self.variance)}{doubt}.", self._theory()]
        sentences.insert(0 if self.bias and self.bias.detected else 2, self._bias())
        if match := self.implements:
            sentences.insert(0 if match.verdict in ("noisier", "quieter") else 2, match_sentence(match))
        if self.seconds_per_gradient:
            where = f"on {self.options['backend']}{precision(self.options['dtype'], self.rounded_data)}"
            sentences.append(f"One gradient takes {duration(*self.seconds_per_gradient)} {where}.")
        if self.state_updates:
            sentences.append(f"{STATE} It had {self.state_updates:,} updates here.")
        if self.options["sampling"] == "reshuffle":
            sentences.append(EPOCHS)
        return [sentence for sentence in sentences if sentence]

    def _bias(self) -> str:
        if not (bias := self.bias):
            return self.bias_note and f"There is no verdict on bias. {self.bias_note}"
        distance = f"the mean is {bias.z:.1f} standard errors from the {bias.reference} gradient."
        if bias.detected:
            where = "at a second point nearby, " if bias.second_point else ""
            return f"The estimator is BIASED: {where}{distance}"
        reach, size = f"A bias of length {number(bias.detectable, 2)}", math.sqrt(self.esn.value)
        if bias.detectable < size:
            reach += f", or {number(100 * bias.detectable / size, 2)}% of a typical gradient's,"
        return f"No bias found: {distance} {reach} would have shown. {self.bias_note}".rstrip()

    def _theory(self) -> str:
        return " ".join(filter(None, [self._bracket(), self.bounds_note]))

    def _bracket(self) -> str:
        if self.implements and self.implements.verdict in ("noisier", "quieter"):
            return ""  # what is proved is about another estimator
        if self.exact:
            return f"Its exact value is {number(self.exact.variance, 4)}."
        known = Theory(bounds=self.bounds)
        if math.isfinite(known.ceiling):
            ends = number(known.floor, 4), number(known.ceiling, 4)
            if ends[0] == ends[1]:
                return f"It is proved to be {ends[0]}, to four digits."
            return f"It is proved to lie between {ends[0]} and {ends[1]}."
        return ""

    def _setting(self) -> str:
        o = self.options
        batch = "full batch" if o["sampling"] == "full" else f"{o['sampling']} batches of {o['batch_size']}"
        particles = counted(o["particles"], "particle" if o["noise"] == "iid" else f"{o['noise']} particle")
        q = f"d = {self.d}, {o['base']} base, {o['family']} family"
        text = f"{self.description}. {o['estimator']} at {o['at']}: {q}, {batch}, {particles}."
        if fit := self.fit:
            state, elbo = (
                "converged" if fit.converged else "NOT converged",
                with_error(*fit.elbo).removesuffix(" ± 0"),
            )
            text += f" Fit: {state} ({fit.method}), ELBO {elbo}."
        return text
