"""One look for every figure. Nothing here changes Matplotlib's global settings."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import TextToPath
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ...wording import duration
from ..backend_wording import backend_title
from ..content import CaptionedFigure

_PALETTE = sns.color_palette("colorblind").as_hex()
BACKEND_COLOURS = {
    "numpy": _PALETTE[0],
    "jax": _PALETTE[2],
    "torch": _PALETTE[3],
    "torch-compile": _PALETTE[1],
}
# For anything that is not a backend, so that a backend's colour never means something else.
OTHER_COLOURS = (
    "#222222",
    "#8e44ad",
    "#c9a400",
    "#e377c2",
    "#8c564b",
    "#56b4e9",
    "#949494",
    "#a50f3c",
    "#17a589",
    "#1f3f8f",
)
GUIDE: dict[str, Any] = {"color": "#777777", "linestyle": "--", "linewidth": 1}  # a line that is not data
TICK_GAP = 0.08  # inches between two labels
_TEXT = TextToPath()
MARKERS = "osD^vP*X"
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@contextmanager
def theme() -> Iterator[None]:
    sizes = dict.fromkeys(("font.size", "axes.labelsize", "xtick.labelsize", "ytick.labelsize"), 9.5)
    rc: Any = {
        **sns.axes_style("whitegrid", {"grid.color": "#e8e8e8", "font.sans-serif": ["DejaVu Sans"]}),
        **sizes,
        **{"axes.titlesize": 10, "legend.fontsize": 9, "lines.markersize": 5, "lines.linewidth": 1.4},
        **{"svg.hashsalt": "gradnoise", "pdf.fonttype": 42, "text.usetex": False},
    }
    with mpl.rc_context(rc), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def literal_text(text: object, width: int = 0) -> str:
    """Text that Matplotlib will not read as mathematics, wrapped to two lines if given a width."""
    printable = "".join(c if c.isprintable() else " " for c in str(text))
    if width:
        printable = "\n".join(textwrap.wrap(printable, width, max_lines=2, placeholder="…"))
    return printable.replace("$", r"\$")


def name_label(name: str) -> str:
    """A long name loses its middle, since models in one file and sites in one network differ at the end."""
    return literal_text(name if len(name) <= 24 else f"{name[:10]}…{name[-13:]}")


def encode(figure: Figure, format: str = "svg") -> bytes:
    buffer = io.BytesIO()
    undated: Any = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(format)
    with theme():
        figure.savefig(buffer, format=format, dpi=160, metadata=undated)
    return buffer.getvalue()


def scientific(value: float) -> str:
    if not value or 1e-2 <= abs(value) < 1e4:
        return f"{value:.4g}"
    digits, exponent = f"{value:.3e}".split("e")
    power = "10" + str(int(exponent)).translate(_SUPERSCRIPTS)
    return power if float(digits) == 1 else f"{float(digits):g}×{power}"


def log_ticks(axis: Axis, seconds: bool = False) -> None:
    """Readable ticks on a logarithmic axis, however many decades it spans. Call it after drawing."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    steps = (1.0,) if decades > 2.3 else (1.0, 3.0) if decades > 1.6 else (1.0, 2.0, 5.0)
    few = axis.axis_name == "x"  # type: ignore[attr-defined]
    axis.set_major_locator(
        MaxNLocator(3 if few else 4)
        if decades < 0.8
        else LogLocator(subs=steps, numticks=5 if few and decades > 4 else 8)
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: duration(value) if seconds else scientific(value))
    )


Panel = Callable[[Axes], None]
Legend = Mapping[str, dict[str, Any]]  # a label, and the style of its line


def panel_figure(
    title: str,
    caption: str,
    panels: Sequence[Panel],
    legend: Legend,
    below: float = 0.62,
    scales: Sequence[Hashable] = (),
    left: float = 1.0,
    height: float = 2.35,
) -> CaptionedFigure:
    """Panels in a grid under one legend. `below` and `left` are the room, in inches, beside each panel.

    Logarithmic panels with the same entry in `scales` share their y axis.
    """
    columns = len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3
    wide = _lay_out(panels, legend, columns, {1: 6.4, 2: 5.0, 3: 3.7}[columns], height, (left, below))
    narrow = _lay_out(panels, legend, 1, 3.9, height, (left, below))
    for figure in (wide, narrow):
        for scale in set(scales):
            _share_y([ax for ax, own in zip(figure.axes, scales, strict=True) if own == scale])
    return CaptionedFigure(title, caption, wide, narrow)


def _share_y(axes: list[Axes]) -> None:
    axes = [ax for ax in axes if ax.get_yscale() == "log"]
    limits = [limit for ax in axes for limit in ax.get_ylim()]
    for ax in axes:
        formatter = ax.yaxis.get_major_formatter()
        ax.set_ylim(min(limits), max(limits))
        log_ticks(ax.yaxis)
        ax.yaxis.set_major_formatter(formatter)


def text_inches(text: str) -> float:
    """The width of a tick's label."""
    with theme():
        return (
            max(
                _TEXT.get_text_width_height_descent(line, FontProperties(), False)[0]
                for line in text.split("\n")
            )
            / 72
        )


def thin_ticks(ax: Axes) -> None:
    """Leave out each label on a numeric x axis that would touch the one before it."""
    if ax.get_xscale() != "log":
        return
    low, high = ax.get_xlim()
    kept: dict[float, str] = {}
    edge = -math.inf
    for value, label in sorted(
        zip(ax.get_xticks(), (each.get_text() for each in ax.get_xticklabels()), strict=True)
    ):
        centre, half = ax.transData.transform((value, 1))[0] / ax.figure.dpi, text_inches(label) / 2
        if low <= value <= high and centre - half > edge + TICK_GAP:
            kept[value], edge = label, centre + half
    ax.set_xticks(list(kept), list(kept.values()))


def small_figure(
    draw: Panel,
    left: float,
    below: float = 0.55,
    height: float = 2.75,
    above: float = 0.1,
    right: float = 0.15,
) -> Figure:
    """One panel, of the size that an answer has room for. The margins are in inches."""
    width = 4.0
    with theme():
        figure = Figure((width, height))
        ax = figure.add_axes(
            (left / width, below / height, 1 - (left + right) / width, 1 - (below + above) / height)
        )
        draw(ax)
        thin_ticks(ax)
    return figure


def _lay_out(
    panels: Sequence[Panel],
    legend: Legend,
    columns: int,
    width: float,
    height: float,
    margins: tuple[float, float],
) -> Figure:
    """Laid out in inches by hand, which is several times faster than a layout engine."""
    (left, below), right, above = margins, 0.2, 0.46
    longest = max(map(len, legend), default=1)
    across = max(1, min(len(legend), int(columns * width / (0.55 + 0.072 * min(longest, 40)))))
    lines = math.ceil(len(legend) / across) * (2 if longest > 40 else 1)
    top, row = 0.2 * lines + 0.08, above + height + below
    size = columns * width, top + math.ceil(len(panels) / columns) * row
    with theme():
        figure = Figure(size)
        for index, panel in enumerate(panels):
            x, y = index % columns * width + left, size[1] - top - (index // columns + 1) * row + below
            panel(
                figure.add_axes(
                    (x / size[0], y / size[1], (width - left - right) / size[0], height / size[1])
                )
            )
            thin_ticks(figure.axes[-1])
        if legend:
            handles, labels = (
                [Line2D([], [], **style) for style in legend.values()],
                [literal_text(backend_title(x), 40) for x in legend],
            )
            figure.legend(handles, labels, loc="upper center", ncols=across, frameon=False, columnspacing=1.0)
    return figure


def series_styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A colour and a marker for each name. A backend has its own colour everywhere."""
    others = [name for name in names if name not in BACKEND_COLOURS]
    styles = {}
    for name in names:
        index = others.index(name) if name in others else list(BACKEND_COLOURS).index(name)
        colour = BACKEND_COLOURS.get(name) or OTHER_COLOURS[index % len(OTHER_COLOURS)]
        styles[name] = {"color": colour, "marker": MARKERS[(index + index // len(MARKERS)) % len(MARKERS)]}
    return styles
