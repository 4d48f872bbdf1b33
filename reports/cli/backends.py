"""This is the command `gradnoise backends`."""

from typing import Any

import typer

from gradnoise import reports

from ..html import display
from ..options.config import OPTIONS
from ..progress import note
from .options import Data, Json, Page, check_page, given, with_options
from .output import print_evidence, print_json, stray_output_to_stderr, write_if_asked

HELP = {
    "backend": "Compare only this one with the reference. Default: all that can run, with torch-compile.",
    "draws": "Each timed function's output is checked on a tenth of this many draws. Default: 10,000.",
}


@with_options(OPTIONS, HELP)
def command(data: Data, out: Page = None, as_json: Json = False, **options: Any) -> None:
    """Say which backend runs a training step fastest, and by how much."""
    check_page(out)
    with stray_output_to_stderr():
        result = reports.backends(data, **given(options))
    if as_json:
        note(result.description)
        if warning := display.backends.warning(result):
            note(f"Warning: {warning}")
        print_json(result.to_dict())
    else:
        print(result, end="\n\n")
        print_evidence(display.backends.table(result))
    for reason in result.left_out.values():
        note(reason)
    write_if_asked(result, out)
    if result.failed:
        raise typer.Exit(2)
