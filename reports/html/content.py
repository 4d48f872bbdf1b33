"""What a page is made of. The advice prints the same statements and tables in a terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Statement(NamedTuple):
    """One finding. An alarm is a fault that the reader must not miss."""

    headline: str
    text: str = ""
    details: Sequence[str] = ()
    alarm: bool = False


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""


class CaptionedFigure(NamedTuple):
    """`narrow` is the same figure in one column, for phones."""

    title: str
    caption: str
    figure: "Figure"
    narrow: "Figure | None" = None
