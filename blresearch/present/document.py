"""A page as plain data, and its HTML. The report, and every other page with its look, is made of these.

A page is a list of `Section`s, and a section is a list of blocks: `Text`, `Callout`, `Facts`, `Figure`,
`TableBlock`, `Tabs` or `Widget`. A block or section that is None is left out, so that a part which does not
apply needs no test where it is listed. All text is plain, and is escaped here.
"""

import base64
import html
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from blresearch.core.arrays import Array
from blresearch.core.errors import StorageError
from blresearch.core.storage import page_bytes, refuse_foreign_files, write_folder
from blresearch.present.charts import Chart, NothingToDrawError, page_layout
from blresearch.present.columns import HOLDINGS
from blresearch.present.tables import Table

if TYPE_CHECKING:
    import jinja2

Draw = TypeVar("Draw", bound=Callable[..., object])
_LEAST_SHARED = 24  # A shorter list of dates is not worth a reference.
_LARGEST_SINGLE = 1e3  # Up to here, single precision has more digits than any chart shows.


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
    name: str = "facts"
    """Its class in the page's markup. "tiles" sets each value large, under its name."""


@dataclass
class Figure:
    """A chart from `charts.chart`, under a heading and a line on how to read it.

    Figures that follow each other stand two abreast, unless they are `wide`.
    """

    chart: Chart
    heading: str
    caption: str = ""
    wide: bool = False
    name: str = "figure"
    """Its class in the page's markup."""


@dataclass
class TableBlock:
    """A table that sorts, filters and saves itself as CSV. It is left out if it has no rows."""

    table: Table
    heading: str = ""
    caption: str = ""
    name: str = "table"
    """The stem of its CSV file, and of the parquet file that holds the rows that were left out."""
    joining: "Mapping[str, object] | None" = None
    """How the strategy that the reader chooses joins it. templates/choice.js reads this."""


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
    data: object


Block = Text | Callout | Facts | Figure | TableBlock | Tabs | Widget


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


def render_fragment(
    title: str, paragraphs: Sequence[str], tables: Sequence[TableBlock] = (), notes: Sequence[str] = ()
) -> str:
    """Paragraphs, tables and small notes as a fragment of HTML with no script, for a notebook."""
    return template("notebook.html").render(title=title, paragraphs=paragraphs, tables=tables, notes=notes)


class Paragraphs(str):
    """Text with a paragraph on each line. A notebook or IPython shows it as prose, and not in quotes."""

    __slots__ = ()

    def _repr_html_(self) -> str:
        return render_fragment("", self.split("\n"))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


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
def _environment() -> "jinja2.Environment":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("blresearch.present"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["runs"] = _runs
    environment.globals["holdings_columns"] = HOLDINGS
    environment.globals["source"] = lambda name: environment.loader.get_source(environment, name)[0]  # type: ignore[union-attr]
    return environment


def template(name: str) -> "jinja2.Template":
    """One of the Jinja templates in the folder `templates`."""
    return _environment().get_template(name)


def write_page(path: str | Path, page: str) -> None:
    """Write a page from `render_page`. A file that blresearch did not write is never replaced."""
    path = Path(path).expanduser()
    write_files(path.parent, {path.name: page_bytes(page)})


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write files by name: all or none of them, and over no file but our own."""
    try:
        refuse_foreign_files(folder, "run", files)
        write_folder(folder, files)
    except OSError as error:
        raise StorageError(
            f"Cannot write {folder / next(iter(files))}: {error.strerror or error}."
        ) from error


def captioned(caption: str, heading: str = "", wide: bool = False) -> Callable[[Draw], Draw]:
    """Give a function that draws a chart the settings of its `Figure`, for `figure` to use."""

    def decorate(draw: Draw) -> Draw:
        vars(draw).update(caption=caption, heading=heading, wide=wide)
        return draw

    return decorate


def figure(
    draw: Callable[..., Chart], *arguments: object, caption: str = "", heading: str = ""
) -> Figure | None:
    """The figure of `draw(*arguments)`; or None, which a page leaves out, if there is nothing to draw.

    Its words default to those of `captioned`, and its heading then to the chart's title, up to any colon.
    """
    try:
        chart = draw(*arguments)
    except NothingToDrawError:
        return None
    own = vars(draw)
    heading = (
        heading or own.get("heading") or html.unescape(chart["layout"]["title"]["text"].partition(": ")[0])
    )
    return Figure(chart, heading, caption or own["caption"], own.get("wide", False), draw.__name__)


@dataclass
class SparseMatrix:
    """A matrix that is kept to the last bit. Its cells that equal `usual`, zero or NaN, take one bit each."""

    values: Array
    usual: float = 0.0


class Payload:
    """Collects a page's charts and its widgets' data. An array that occurs many times is stored once.

    templates/payload.js reads its JSON.
    """

    def __init__(self) -> None:
        self.charts: list[Chart] = []
        self.widgets: dict[str, object] = {}
        self._joining: list[object] = []
        self._places: dict[Hashable, int] = {}
        self._pool: list[object] = []

    def add_chart(self, chart: Chart) -> int:
        """Keep a chart, and give its number."""
        traces = [
            trace | {"x": self._shared(tuple(x), x)}
            if isinstance(x := trace.get("x"), list) and len(x) >= _LEAST_SHARED
            else trace
            for trace in chart["data"]
        ]
        self.charts.append({"data": traces, "layout": page_layout(chart)})
        return len(self.charts) - 1

    def add_joining(self, joining: object) -> int:
        """Keep what a table shows of the strategies that are not in it, and give its number."""
        self._joining.append(joining)
        return len(self._joining) - 1

    def add_widget(self, name: str, data: object) -> str:
        """Keep a widget's data, and give the name of its template."""
        self.widgets[name] = data
        return f"{name}.html"

    def json(self) -> str:
        """Everything, with no "<" in it, so that no name can end the script element that holds it."""
        # The pool comes last, because writing the rest fills it.
        content = {
            "charts": self.charts,
            "widgets": self.widgets,
            "joining": self._joining,
            "pool": self._pool,
        }
        parts = (
            f'"{name}":{json.dumps(part, default=self._array, separators=(",", ":"), allow_nan=False)}'
            for name, part in content.items()
        )
        return ("{" + ",".join(parts) + "}").replace("<", "\\u003c")

    def _shared(self, identity: Hashable, value: object) -> dict[str, int]:
        place = self._places.setdefault(identity, len(self._pool))
        if place == len(self._pool):
            self._pool.append(value)
        return {"pooled": place}

    def _array(self, values: SparseMatrix | Array) -> dict[str, int]:
        packed = _sparse(values) if isinstance(values, SparseMatrix) else _typed(np.asarray(values, float))
        return self._shared(tuple(packed.values()), packed)


def _text(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def _typed(array: Array) -> dict[str, str]:
    """An array in Plotly's binary form, which is quicker to write than digits, and has NaN."""
    kind = "f8" if (np.abs(array) > _LARGEST_SINGLE).any() else "f4"
    return {"dtype": kind, "shape": ",".join(map(str, array.shape)), "bdata": _text(array.astype(f"<{kind}"))}


def _sparse(matrix: SparseMatrix) -> dict[str, str | int]:
    cells, blank = matrix.values.ravel(), bool(np.isnan(matrix.usual))
    kept = ~np.isnan(cells) if blank else cells != 0
    mask = _text(np.packbits(kept, bitorder="little"))
    return {"size": len(cells), "blank": blank, "mask": mask, "values": _text(cells[kept].astype("<f8"))}
