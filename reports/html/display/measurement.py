"""A measurement is shown as its answer in a few sentences, and then the tables that support it."""

from __future__ import annotations

import math
from html import escape
from os import PathLike
from typing import TYPE_CHECKING

from gradnoise.estimators.bounds.theory import Theory
from gradnoise.estimators.profiling.profiler import FEWEST_TO_JUDGE

from ...results.bound_checks import rounding_allowance
from ...wording import (
    EPOCHS,
    STATE,
    WEIGHTED,
    batches,
    duration,
    estimate,
    measured_variance,
    number,
    paragraphs,
    particles,
    precision,
    with_error,
)
from ..content import Answer, CaptionedFigure, Statement, Table
from ..page import write_answer_page
from ..plain_words import agreement, cause_sentence, how_much, proved_range
from . import parameters, svi
from .fit import quality_statements, summary_table
from .implements import match_sentence

if TYPE_CHECKING:
    from ...measurement.record import Measurement

MOST_ROWS = 1000  # of a table on the page


def one_line(result: Measurement) -> str:
    estimator, data = result.options["estimator"], result.options["data"]
    return f"<Measurement of {estimator} on {data}: variance {_variance(result)}>"


def as_text(result: Measurement) -> str:
    return paragraphs([*(each.in_full for each in _statements(result)), _setting(result)])


def for_notebook(result: Measurement) -> str:
    said = "".join(
        f"<p><strong>{escape(each.headline)}</strong> {escape(each.text)}</p>" for each in _statements(result)
    )
    table = totals(result)
    header = "".join(f"<th>{name}</th>" for name in table.header)
    rows = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in table.rows)
    return f"<div>{said}<p>{escape(_setting(result))}</p><table><tr>{header}</tr>{rows}</table></div>"


def write(result: Measurement, path: str | PathLike[str]) -> None:
    whole, noisiest, *others = _statements(result)
    write_answer_page(
        path,
        "The gradient's noise",
        _setting(result),
        answers=[
            Answer("evidence", "How noisy is the gradient?", whole.headline, whole.text),
            Answer("evidence", "Which parameter is noisy?", noisiest.headline, noisiest.text),
        ],
        notices=others,
        figures=[figure(result)],
        tables=[totals(result), *parameter_tables(result, MOST_ROWS)],
    )


def figure(result: Measurement) -> CaptionedFigure:
    return svi.figure(result.svi) if result.svi else parameters.figure(result.noise)


def totals(result: Measurement) -> Table:
    rows = [
        [label, *(_variance(result, of + part) for of in ("variance", "esn"))]
        for label, part in (("measured", ""), ("  in m", "_m"), ("  in C", "_C"))[: 1 if result.svi else 3]
    ]
    if result.exact:
        rows.append(["exact", number(result.exact.variance, 6), number(result.exact.esn, 6)])
    return Table("The whole gradient", ["", "variance", "expected squared norm"], rows)


def parameter_tables(result: Measurement, most: int) -> list[Table]:
    """Tabulate the parameters' noise, and any fit, in at most so many rows each."""
    quality = result.fit and result.fit.quality
    return [
        svi.table(result.svi, most) if result.svi else parameters.table(result.noise, most),
        *([summary_table(quality, most)] if quality else []),
    ]


def _statements(result: Measurement) -> list[Statement]:
    quality = result.fit.quality if result.fit else None
    noisiest = svi.statement(result.svi) if result.svi else parameters.statement(result.noise)
    return [_answer(result), noisiest, *quality_statements(quality)]


def _answer(result: Measurement) -> Statement:
    """The variance is the headline, unless the estimator is found to be at fault."""
    size = f"The gradient's variance is {with_error(*result.variance)}."
    much = how_much(result.variance.value, result.esn.value, result.draws)
    if result.heavy_tails:
        size, much = f"The gradient's variance is probably {_variance(result)}.", _doubt(result)
    elif result.cause:
        much += f" {cause_sentence(result.cause)} {WEIGHTED}"
    if result.svi:
        much = f"{much if result.heavy_tails else ''} {svi.how_many(result.svi)}"
    sentences = [size, much.strip(), _theory(result)]
    sentences.insert(0 if result.bias and result.bias.detected else 3, _bias(result))
    if match := result.implements:
        sentences.insert(0 if match.verdict in ("noisier", "quieter") else 3, match_sentence(match))
    if result.seconds_per_gradient:
        where = f"on {result.options['backend']}{precision(result.options['dtype'], result.rounded_data)}"
        what = f"One of {result.svi.svi.library}'s own steps" if result.svi else "One gradient"
        sentences.append(f"{what} takes {duration(*result.seconds_per_gradient)} {where}.")
    if result.state_updates:
        sentences.append(f"{STATE} It had {result.state_updates:,} updates here.")
    if result.options["sampling"] == "reshuffle":
        sentences.append(EPOCHS)
    headline, *rest = filter(None, sentences)
    return Statement(headline, " ".join(rest))


def _variance(result: Measurement, name: str = "variance") -> str:
    value, se = getattr(result, name)
    return measured_variance(value, se, result.heavy_tails)


def _doubt(result: Measurement) -> str:
    """Say why weighted draws did not settle a heavy tail."""
    if result.own_noise:
        who = "the library" if result.svi else "the function"
        reason = f"{who} draws its own noise, so its rare draws cannot be made on purpose"
    elif result.weighted:
        has_ceiling = math.isfinite(Theory(result.exact, result.bounds).ceiling)
        reason = "weighted draws did not settle it" + (
            "" if has_ceiling else ". The variance may be infinite"
        )
    elif result.draws < FEWEST_TO_JUDGE:
        reason = f"it takes {FEWEST_TO_JUDGE} draws to weight them"
    else:
        reason = "the gradient cannot be computed far out in q's tails, where weighted draws would go"
    return f"There is no interval, because the gradient has heavy tails and {reason}."


def _bias(result: Measurement) -> str:
    if not (bias := result.bias):
        return result.bias_note and f"There is no verdict on bias. {result.bias_note}"
    distance = f"the mean is {bias.z:.1f} standard errors from the {bias.reference} gradient."
    if bias.detected:
        where = "at a second point nearby, " if bias.second_point else ""
        return f"The estimator is BIASED: {where}{distance}"
    reach, size = f"A bias of length {number(bias.detectable, 2)}", math.sqrt(result.esn.value)
    if bias.detectable < size:
        reach += f", or {number(100 * bias.detectable / size, 2)}% of a typical gradient's,"
    return f"No bias found: {distance} {reach} would have shown. {result.bias_note}".rstrip()


def _theory(result: Measurement) -> str:
    return " ".join(filter(None, [_bracket(result), result.bounds_note]))


def _bracket(result: Measurement) -> str:
    if result.implements and result.implements.verdict in ("noisier", "quieter"):
        return ""  # what is proved is about another estimator
    known = Theory(bounds=result.bounds)
    floor, ceiling = (result.exact.variance,) * 2 if result.exact else (known.floor, known.ceiling)
    if not math.isfinite(ceiling):
        return ""
    if result.heavy_tails or result.draws < FEWEST_TO_JUDGE:
        return proved_range(floor, ceiling)
    rounding = rounding_allowance(floor, result.options["dtype"], result.rounding)
    return f"{proved_range(floor, ceiling)} {agreement(result.variance, floor, ceiling, rounding)}"


def _setting(result: Measurement) -> str:
    options = result.options
    if result.svi:
        return f"{result.description}."
    text = (
        f"{result.description}. {options['estimator']} at {options['at']}: "
        f"d = {result.d}, {options['base']} base, {options['family']} family, "
        f"{batches(options['sampling'], options['batch_size'])}, "
        f"{particles(options['particles'], options['noise'])}."
    )
    if fit := result.fit:
        state = "converged" if fit.converged else "NOT converged"
        text += f" Fit: {state} ({fit.method}), ELBO {estimate(fit.elbo)}."
    return text
