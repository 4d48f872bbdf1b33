"""A page is one self-contained HTML file, with no script and nothing to fetch."""

import base64
import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import jinja2

from ..results.provenance import provenance
from . import figures
from .content import Answer, CaptionedFigure, Section, Statement, Table


def render_page(
    title: str,
    description: str,
    notices: Sequence[Statement],
    answers: Sequence[Answer],
    sections: Sequence[Section],
    *,
    marks: str = "",
    code: str = "",
    csv: str = "",
    appendices: Sequence[Table] = (),
    site: str = "",
) -> str:
    """Every string is escaped. Alarms stand before the answers, and `code` and the other notices after them.

    `marks` says how to read the figures, and `site` links to asv's own pages.
    """
    return _template("page.html").render(
        title=title,
        description=description,
        notices=notices,
        answers=answers,
        sections=sections,
        marks=marks,
        code=code,
        csv=csv and _address("text/csv;charset=utf-8", csv.encode()),
        appendices=appendices,
        site=site,
    )


def write_answer_page(
    path: str | PathLike[str],
    title: str,
    description: str,
    *,
    answers: Sequence[Answer],
    notices: Sequence[Statement],
    figures: Sequence[CaptionedFigure],
    tables: Sequence[Table],
    code: str = "",
) -> None:
    """Write the page of one result that was measured on this machine: its answers, and then the evidence."""
    evidence = Section("evidence", "The evidence", figures=figures, tables=tables)
    facts = provenance()
    machine = Table("Machine", ["", ""], [[key, facts[key]] for key in ("hardware", "versions", "date")])
    page = render_page(title, description, notices, answers, [evidence], code=code, appendices=[machine])
    write_page(Path(path), page)


def render_for_notebook(
    title: str, notices: Sequence[Statement], answers: Sequence[Answer], code: str = ""
) -> str:
    """Render a page's first screen, as a fragment that takes its colours from the notebook."""
    return _template("notebook.html").render(title=title, notices=notices, answers=answers, code=code)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["svg"] = lambda figure: _address("image/svg+xml", figures.encode(figure))
    return environment.get_template(name)


def write_page(path: Path, html: str) -> None:
    """Write the page whole or not at all, so that a full disk leaves the last page as it was."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".page-") as folder:
            draft = Path(folder, "page.html")
            draft.write_text(html, encoding="utf-8", errors="replace")
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # not the draft's name


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
