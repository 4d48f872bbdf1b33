"""One self-contained HTML page: no script, and nothing to fetch."""

import base64
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jinja2

from . import figures
from .content import CaptionedFigure, Statement, Table


def render_page(
    title: str,
    description: str,
    findings: Sequence[Statement],
    captioned: Sequence[CaptionedFigure],
    tables: Sequence[Table],
    *,
    code: str = "",
    csv: str = "",
    skipped: Table | None = None,
    machine: Table | None = None,
    site: str = "",
) -> str:
    """Every string is escaped. `code` is shown after the findings; `site` links to asv's own pages."""
    folder = Path(__file__).parent / "templates"
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["svg"] = lambda figure: _address("image/svg+xml", figures.encode(figure))
    return environment.get_template("page.html").render(
        title=title,
        description=description,
        findings=findings,
        figures=captioned,
        tables=tables,
        code=code,
        csv=csv and _address("text/csv;charset=utf-8", csv.encode()),
        skipped=skipped,
        machine=machine,
        site=site,
    )


def write_page(path: Path, html: str) -> None:
    """Whole or not at all, so that a full disk leaves the last page as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".page-") as folder:
        draft = Path(folder, "page.html")
        draft.write_text(html, encoding="utf-8", errors="replace")
        draft.replace(path)


def _address(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
