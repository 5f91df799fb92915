"""A page as plain data, and its HTML. The report, and every other page with its look, is made of these.

A page is a list of `Section`s, and a section is a list of blocks: `Text`, `Callout`, `Facts`, `Figure`,
`Sheet`, `Tabs` or `Widget`. A block or section that is None is left out, so that a part which does not
apply needs no test where it is listed. All text is plain, and is escaped here.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from blresearch.present.payload import Payload
from blresearch.present.style import Chart
from blresearch.present.tables import Table


@dataclass
class Text:
    """A paragraph. It is set as a small grey note unless it is `plain`."""

    text: str
    plain: bool = False


@dataclass
class Callout:
    """Paragraphs in a box, the first of them larger, and then small notes."""

    paragraphs: Sequence[str]
    notes: Sequence[str] = ()


@dataclass
class Facts:
    """Names with their values, as a list in two columns."""

    facts: Mapping[str, str]


@dataclass
class Figure:
    """A chart from `style.chart`, under a heading and a line on how to read it.

    Figures that follow each other stand two abreast, unless they are `wide`.
    """

    chart: Chart
    heading: str
    caption: str = ""
    wide: bool = False
    name: str = "figure"
    """Its class in the page's markup."""


@dataclass
class Sheet:
    """A table that sorts, filters and saves itself as CSV. It is left out if it has no rows."""

    table: Table
    heading: str = ""
    caption: str = ""
    name: str = "table"
    """The stem of its CSV file, and of the parquet file that holds the rows that were left out."""


class Tab(NamedTuple):
    """Blocks about one thing. Its `label` is repeated in each of their headings."""

    name: str
    label: str
    blocks: Sequence["Block | None"]
    colour: str | None = None
    printed: bool = True
    """It is printed even when another tab is open."""


@dataclass
class Tabs:
    """Tabs, of which the one named `opening` is shown first."""

    tabs: Sequence[Tab]
    opening: str


@dataclass
class Widget:
    """A part that the browser builds from `data`, with templates/NAME.html and templates/NAME.js."""

    name: str
    data: Any


Block = Text | Callout | Facts | Figure | Sheet | Tabs | Widget


@dataclass
class Section:
    """Blocks under a heading, which may be empty. `link` is its entry in the menu, if it is to have one."""

    id: str
    heading: str
    blocks: Sequence[Block | None]
    link: str = ""


def render_page(title: str, subtitle: str, sections: Iterable[Section | None], css: str = "") -> str:
    """A whole page, as one file that opens offline and prints on A4. `css` is added to the shared style.

    Plotly, which takes 5 MB, is included only if the page has a chart.
    """
    kept, payload = [section for section in sections if section is not None], Payload()
    body = template("body.html").render(title=title, subtitle=subtitle, sections=kept, payload=payload)
    return template("page.html").render(
        title=title,
        body=body,
        css=css,
        payload=payload.json(),
        widgets=list(payload.widgets),
        plotly=_plotly() if payload.charts or payload.widgets else "",
    )


def _plotly() -> str:
    """Plotly's script. Its package is only located, as importing it takes longer than building a page."""
    spec = find_spec("plotly")
    assert spec is not None and spec.origin is not None
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def _runs(blocks: Iterable[Block | None]) -> list[tuple[str, list[Block]]]:
    """The blocks, in runs of one class, each with that class's name."""
    present = (block for block in blocks if block is not None)
    return [(kind.__name__, list(run)) for kind, run in groupby(present, type)]


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("blresearch.present"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["runs"] = _runs
    environment.globals["source"] = lambda name: environment.loader.get_source(environment, name)[0]  # type: ignore[union-attr]
    return environment


def template(name: str) -> Any:
    """One of the Jinja templates in the folder `templates`."""
    return _environment().get_template(name)
