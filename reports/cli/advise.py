"""This is the command `gradnoise advise`."""

from typing import Annotated, Any

import typer

from gradnoise import reports

from .. import advice
from ..advice.budget import DEFAULT_BUDGET, Budget
from ..html import display
from ..options.config import MEASURE_ONLY, OPTIONS
from ..options.limits import positive
from ..progress import note, progress
from ..wording import TERMINAL_COLUMNS
from .options import Data, Json, Page, check_page, given, with_options
from .output import print_evidence, print_json, stray_output_to_stderr, write_if_asked

NAMES = tuple(name for name in OPTIONS if name not in MEASURE_ONLY)
HELP = {
    "estimator": "Race this built-in estimator alone, or add file.py:name to the built-in ones.",
    "family": "dense, triangular, diagonal or low-rank:R. Default: triangular.",
    "sampling": "Use only this scheme, as in `measure`. Default: full and uniform are both tried.",
    "batch_size": "Use only batches of this many rows. Default: several sizes are tried.",
    "particles": "Use only this many particles. Default: several counts are tried.",
    "noise": "Use only iid, antithetic or sobol noise. Default: the leader is tried with each.",
    "coordinates": "What Adam optimises: plain, log or softplus. Default: log, or plain if dense, or "
    "softplus for a NumPyro or Pyro model.",
    "rescale": "Work only where the curvature is about I, or never there. Default: both are tried.",
    "backend": "Use only numpy, jax, torch or torch-compile. Default: every installed one is timed.",
    "at": "Where the fits begin: start, or an .npz file with m and C. Default: start.",
}
# Seconds of the budget kept for starting and ending the process, and for drawing the page.
FOR_PROCESS, FOR_PAGE = 1.5, 3.5


@with_options(NAMES, HELP)
def command(
    data: Data,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="The most time to take.")] = DEFAULT_BUDGET,
    within: Annotated[
        float | None,
        typer.Option(
            metavar="NATS",
            help="Race to this distance from the best ELBO. "
            "Default: 1 for each 2,000 parameters, at least 0.1.",
        ),
    ] = None,
    out: Page = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Say which estimator, particles, batch and backend fit soonest."""
    clock = Budget(positive("--budget", budget), FOR_PROCESS + (FOR_PAGE if out else 0))
    check_page(out)
    with stray_output_to_stderr(), progress("Advising", len(advice.STAGES)) as update:
        result = advice.advise_within(
            clock, data, None, within, given(options), enforce=True, progress=update
        )
    if as_json:
        note(result.description)
        print_json(result.to_dict())
    else:
        _show(result)
    write_if_asked(result, out)


def _show(result: "reports.Advice") -> None:
    print(display.advice.as_text(result, TERMINAL_COLUMNS))
    for table in display.advice_tables.tables(result, narrow=True):
        print_evidence(table)
