"""The map of backends has a tile for every setting that its sentence counts."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from ...results.backend_verdict import BackendVerdict
from ...wording import number
from ..backend_wording import backend_title
from .style import BACKEND_COLOURS, literal_text, small_figure, text_inches

UNDECIDED = {"same": ("=", "the same (=)"), "noisy": ("?", "cannot tell (?)"), "alone": ("–", "no rival (–)")}
ROW_INCHES = 0.42


class Tile(NamedTuple):
    setting: str  # It is empty where it would not fit.
    verdict: BackendVerdict


def backend_map(rows: Mapping[str, Sequence[Tile]]) -> Figure:
    """Each tile has the colour of the backend with the fastest step, and that one's lead over the next."""
    labels, legend = ["\n".join(literal_text(x) for x in name.split("\n")) for name in rows], {}

    def draw(ax: Axes) -> None:
        for y, tiles in enumerate(rows.values()):
            for x, (setting, verdict) in enumerate(tiles):
                text, meaning, colour = _look(verdict)
                legend[meaning] = Patch(color=colour)
                ax.add_patch(Rectangle((x, y), 1, 1, facecolor=colour, edgecolor="white", linewidth=2))
                ax.text(x + 0.5, y + (0.7 if setting else 0.53), text, ha="center", va="center", size=8.5)
                if setting:
                    ax.text(x + 0.5, y + 0.3, literal_text(setting), ha="center", va="center", size=7)
        ax.set(xlim=(0, max(map(len, rows.values()))), ylim=(len(rows), 0), xticks=[], frame_on=False)
        ax.set_yticks([y + 0.5 for y in range(len(rows))], labels, size=8.5)
        ax.grid(False)
        ax.figure.legend(
            legend.values(),
            legend,
            title="Each setting's fastest backend, and its lead",
            title_fontsize=9,
            loc="upper center",
            ncols=3,
            frameon=False,
            borderaxespad=0,
            columnspacing=1,
            handlelength=1,
        )

    above = 0.3 + 0.2 * -(-len({_look(tile.verdict)[1] for tiles in rows.values() for tile in tiles}) // 3)
    left, height = 0.9 * max(map(text_inches, labels)) + 0.15, above + ROW_INCHES * len(rows) + 0.05
    return small_figure(draw, left, below=0.05, height=height, above=above, right=0.02)


def _look(verdict: BackendVerdict) -> tuple[str, str, str]:
    """Return a tile's text, its entry in the legend and its colour."""
    if verdict.outcome != "faster":
        return *UNDECIDED[verdict.outcome], "#e4e4e4"
    colour = sns.light_palette(BACKEND_COLOURS[verdict.best.name], 5).as_hex()[2]
    return f"{number(verdict.lead, 2)}×", backend_title(verdict.best.name), colour
