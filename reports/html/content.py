"""A page is made of these records. The command line prints the same statements and tables."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Statement(NamedTuple):
    """A statement gives one finding. An alarm is a fault that the reader must not miss."""

    headline: str
    text: str = ""
    details: Sequence[str] = ()
    alarm: bool = False

    @property
    def in_full(self) -> str:
        return f"{self.headline} {self.text}"


class Table(NamedTuple):
    """A table's cells are ready to print. Its `topic` is the section of a report that it belongs in."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    topic: str = ""


class CaptionedFigure(NamedTuple):
    """`narrow` is the same figure in one column, for phones."""

    title: str
    caption: str
    figure: "Figure"
    narrow: "Figure | None" = None
    topic: str = ""  # the section of the page that it belongs in
    detail: bool = False  # whether it is always folded away
    essential: bool = False  # whether it is shown however many figures come before it


class Answer(NamedTuple):
    """This holds a question, its answer in a sentence, the evidence in a few more, and one picture."""

    topic: str
    question: str
    headline: str
    text: str
    draw: "Callable[[], Figure] | None" = None


class Section(NamedTuple):
    """A section's paragraphs, answers, summary and figures are shown. The rest is folded away."""

    id: str
    title: str
    paragraphs: Sequence[str] = ()
    answers: Sequence[Answer] = ()
    figures: Sequence[CaptionedFigure] = ()
    more_figures: Sequence[CaptionedFigure] = ()
    findings: Sequence[Statement] = ()
    tables: Sequence[Table] = ()
    summary: Table | None = None
