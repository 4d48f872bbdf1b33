"""gradnoise measure"""

from typing import Any

from gradnoise import reports

from .. import measurement
from .. import options as configuration
from ..options.config import OPTIONS
from ..progress import note
from ..wording import TERMINAL_COLUMNS, number, paragraphs
from .options import Data, Json, Page, check_page, given, with_options
from .output import print_evidence, print_json, print_table, stray_output_to_stderr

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
    if out:
        result.write(out)
        note(f"Wrote {out}")


def _show(result: "reports.Measurement") -> None:
    print(result, end="\n\n")
    print_table(
        [f"{result.draws:,} draws", "variance", "expected squared norm"], result.estimates(), TERMINAL_COLUMNS
    )
    for table in result.tables(MOST_ROWS):
        print_evidence(table)

    by_name: dict[str, dict[str, Any]] = {}
    for bound in result.bounds:
        by_name.setdefault(bound.name, {})[bound.of] = bound
    rows = []
    for name, pair in sorted(
        by_name.items(), key=lambda item: (item[1]["variance"].side, item[1]["variance"].value)
    ):
        bound, esn = pair["variance"], pair.get("esn")
        ratio = number(bound.value / result.variance.value) if result.variance.value else "–"
        rows.append(
            [
                name,
                bound.side,
                number(bound.value, 4),
                ratio,
                number(esn.value, 4) if esn else "–",
                bound.status,
            ]
        )
    if rows:
        print_table(
            ["bound", "side", "on variance", "÷ measured", "on squared norm", "status"],
            rows,
            TERMINAL_COLUMNS,
        )
    notes = {
        bound.note: [b for b in by_name if by_name[b]["variance"].note == bound.note]
        for bound in result.bounds
    }
    for text, names in notes.items():
        if text:
            print(paragraphs([f"{', '.join(names)}: {text}"]))
