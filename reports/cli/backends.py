"""This is the command `gradnoise backends`."""

from typing import Annotated, Any

import typer

from gradnoise import reports
from gradnoise.datasets.errors import InputError, option

from ..html import display
from ..options.config import OPTIONS
from ..progress import note
from .options import Json, Page, check_page, given, with_options
from .output import print_evidence, print_json, stray_output_to_stderr, write_if_asked

HELP = {
    "backend": "Compare only this one with the reference. Default: all that can run, with torch-compile.",
    "draws": "Each timed function's output is checked on a tenth of this many draws. Default: 10,000.",
}
Twins = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A catalogue name, a data file, or file.py:name for a model. Several must state one posterior.",
    ),
]
Check = Annotated[bool, typer.Option("--check", help="Only check that the models state the same posterior.")]


def _check(models: list[str], as_json: bool, idle: list[str]) -> None:
    if idle:
        raise InputError(f"--check times nothing, so {option(idle[0])} does not apply.")
    with stray_output_to_stderr():
        agreement = reports.check_twins(*models)
    if as_json:
        print_json({"version": 1, "agreement": agreement._asdict()})
    else:
        print(display.backends.agreement_as_text(agreement))


@with_options(OPTIONS, HELP)
def command(
    data: Twins, check: Check = False, out: Page = None, as_json: Json = False, **options: Any
) -> None:
    """Say which backend or library runs a training step fastest, and by how much."""
    if check:
        return _check(data, as_json, [*given(options | {"out": out})])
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
        print_evidence(display.backends.table(result), width=100)
    for reason in result.left_out.values():
        note(reason)
    write_if_asked(result, out)
    if result.failed:
        raise typer.Exit(2)
