"""This is the command `gradnoise measure`."""

from typing import Any

from gradnoise import reports

from .. import measurement
from .. import options as configuration
from ..html import display
from ..options.config import OPTIONS
from ..progress import note
from ..wording import TERMINAL_COLUMNS, number, paragraphs
from .options import Data, Json, Page, check_page, given, with_options
from .output import print_evidence, print_json, print_table, stray_output_to_stderr, write_if_asked

MOST_ROWS = 10


@with_options(OPTIONS)
def command(data: Data, out: Page = None, as_json: Json = False, **options: Any) -> None:
    """Measure one configuration: variance, its parts by parameter, bounds and time."""
    check_page(out)
    config = configuration.configure(data, None, given(options))
    with stray_output_to_stderr():
        result = measurement.measure_config(config)
    if as_json:
        note(result.description)
        print_json(result.to_dict())
    else:
        _show(result)
    write_if_asked(result, out)


def _show(result: "reports.Measurement") -> None:
    print(result, end="\n\n")
    totals = display.measurement.totals(result)
    print_table([f"{result.draws:,} draws", *totals.header[1:]], totals.rows, TERMINAL_COLUMNS)
    for table in display.measurement.parameter_tables(result, MOST_ROWS):
        print_evidence(table)
    if result.bounds:
        _show_bounds(result)


def _show_bounds(result: "reports.Measurement") -> None:
    """Print a row for each bound, and then each distinct note with the names of the bounds that have it."""
    on_variance = [bound for bound in result.bounds if bound.of == "variance"]
    on_esn = {bound.name: number(bound.value, 4) for bound in result.bounds if bound.of == "esn"}
    rows = []
    for bound in sorted(on_variance, key=lambda x: (x.status == "worst-case", x.side, x.value)):
        ratio = number(bound.value / result.variance.value) if result.variance.value else "–"
        esn = on_esn.get(bound.name, "–")
        side, status = ("–", "all targets") if bound.status == "worst-case" else (bound.side, bound.status)
        rows.append([bound.name, side, number(bound.value, 4), ratio, esn, status])
    header = ["bound", "side", "on variance", "÷ measured", "on squared norm", "status"]
    print_table(header, rows, TERMINAL_COLUMNS)
    for text in dict.fromkeys(bound.note for bound in result.bounds if bound.note):
        names = [bound.name for bound in on_variance if bound.note == text]
        print(paragraphs([f"{', '.join(names)}: {text}"]))
