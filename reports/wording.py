"""These functions write numbers, lists and paragraphs as people read them."""

import math
import re
import textwrap
from collections.abc import Collection, Iterable
from typing import Any

from gradnoise.datasets.errors import option
from gradnoise.datasets.messages import counted as counted
from gradnoise.datasets.messages import first_few as first_few

HEAVY_TAILS = (
    "The gradient has heavy tails: rare large draws carry much of its variance. So the estimates are "
    "probably too small, their standard errors cannot be trusted, and no verdict rests on them."
)
WEIGHTED = "Such draws were made on purpose and weighted down, so the interval allows for them."
STATE = (
    "An estimator's state is prepared at the point, and held fixed while its variance is measured. In a fit "
    "it lags behind q. Only a training step's time includes the cost of updating it."
)
EPOCHS = (
    "At one point, reshuffling is the same as sampling without replacement. Its gain shows only along a fit, "
    "where the errors of an epoch's batches cancel."
)
QUICK_NOTICE = "This is a quick run, so its numbers are rough."
TERMINAL_COLUMNS = 80
UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"))


def heavy_tails_warning() -> str:
    return f"{HEAVY_TAILS} Raise {option('draws')}, and see whether the estimate holds."


def number(value: float, digits: int = 3) -> str:
    if math.isnan(value):
        return "–"
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.12g}" if 1 <= abs(rounded) < 1e7 else f"{value:.{digits}g}"


def with_error(value: float, se: float | None) -> str:
    """Write a value and its standard error, with enough digits for the error to show in the value."""
    if se is None or not math.isfinite(se + value):
        return number(value, 4)
    power = math.floor(math.log10(abs(value))) if value else 0
    digits = min(max(power - math.floor(math.log10(se)) + 2, 2), 8) if value and se else 6
    if not -4 < power < 7 and se:
        return f"({number(value / 10.0**power, digits)} ± {number(se / 10.0**power, 2)})e{power:+03}"
    return f"{number(value, digits)} ± {number(se, 2)}"


def measured_variance(value: float, se: float | None, heavy_tails: bool) -> str:
    """Write a variance with its error. Heavy tails probably make it too small, and its error meaningless."""
    return f"at least {number(value)}" if heavy_tails else with_error(value, se)


def estimate(found: tuple[float, float] | None) -> str:
    """Write an `Estimate`. An exact one has no ±, and a missing one is a dash."""
    return "–" if found is None else with_error(*found).removesuffix(" ± 0")


def span(values: Collection[float], digits: int = 2) -> str:
    """Write the range of the values, or one number if they round alike."""
    low, high = number(min(values), digits), number(max(values), digits)
    return low if low == high else f"{low} to {high}"


def duration(seconds: float, se: float | None = None) -> str:
    size, unit = next((pair for pair in UNITS if seconds >= pair[0]), UNITS[-1])
    if se is None or math.isnan(se):
        return f"{number(seconds / size)} {unit}"
    return f"{with_error(seconds / size, se / size)} {unit}"


def rough_duration(seconds: float, digits: int = 2) -> str:
    return duration(float(f"{seconds:.{digits}g}"))


def batches(sampling: str, batch_size: int) -> str:
    return "full batch" if sampling == "full" else f"{sampling} batches of {batch_size}"


def particles(count: int, noise: str) -> str:
    return counted(count, "particle" if noise == "iid" else f"{noise} particle")


def listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def named_value(name: str, value: Any) -> str:
    """Spell out a number or a short vector. Anything larger is given by its name and size."""
    if hasattr(value, "ndim") and value.ndim <= 1 and value.size <= 6:
        shown = ", ".join(f"{entry:#.3g}".removesuffix(".") for entry in value.ravel())
        return f"{name} = [{shown}]" if value.ndim else f"{name} = {shown}"
    return f"{name}, of shape {value.shape}" if hasattr(value, "shape") else name


def precision(dtype: str, rounded_data: Collection[str]) -> str:
    """End a phrase with the precision of a result, which is no more than that of its data."""
    return ", on data in float32" if rounded_data and dtype == "float64" else f" in {dtype}"


def natural_order(text: str) -> list[tuple[int, str]]:
    """Return a sort key under which 0.9 comes before 0.10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"(\d+)", text)]


def paragraphs(texts: Iterable[str]) -> str:
    """Wrap the texts for a terminal of 80 columns, and put an empty line between them."""
    return "\n\n".join(
        textwrap.fill(text, TERMINAL_COLUMNS, break_on_hyphens=False) for text in texts if text.strip()
    )
