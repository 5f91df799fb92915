"""The memo as one page, which prints on one sheet of A4 whatever the size of the portfolio."""

from textwrap import shorten
from typing import TYPE_CHECKING

from blresearch.memo.exhibits import Exhibit, Room, exhibits, title
from blresearch.memo.wording import paragraphs
from blresearch.report.document import Callout, Section, Sheet, Text, render_page
from blresearch.report.tables import count, frame_table

if TYPE_CHECKING:
    from blresearch.memo.portfolio import Allocation

# No cell wraps, so the page's height follows from these counts.
_ROOM = Room(assets=11, parts=9, views=6, categories=6, limits=4, scenarios=11, abreast=9)
_MOST_ROWS = 55
"""Of all the tables together. What is spare goes to the causes, then the views, and then the assets."""
_MOST_NOTES, _LONGEST_NOTE = 3, 160
_SIDE_BY_SIDE = {"categories": "left", "limits": "left", "stress": "right"}
_CSS = """
main { max-width: 978px; display: flex; flex-wrap: wrap; column-gap: 22px; }
header, section { flex: 1 1 100%; min-width: 0; }
#left, #right { flex: 1 1 400px; }
h1 { margin-top: 20px; font-size: 21px; line-height: 1.2; }
h1, th, td { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
h3 { display: inline; margin-right: 8px; font-size: 14px; }
.note { margin: 2px 0; font-size: 11.5px; line-height: 1.3; }
.verdict { margin-top: 6px; padding: 2px 14px; font-size: 13.5px; line-height: 1.35; }
.verdict p { margin: 5px 0; }
.verdict p:first-child { font-size: 15px; font-weight: 600; }
.table, .printing .table { display: block; margin: 10px 0 0; }
.caption { font-size: 11.5px; line-height: 1.25; }
.tools { display: none; }
.sheet, .printing .sheet { margin-top: 3px; max-height: none; }
table { font-size: 12px; line-height: 1.25; }
th, td, .printing :is(th, td) { position: static; padding: 1px 6px; max-width: 190px; }
thead th { pointer-events: none; }
.numeric tbody th { width: auto; min-width: 0; }
.moves thead th + th { max-width: 100px; }
:is(.moves, .views) tbody th { max-width: 260px; }
.name { font-weight: normal; }
tr:is([data-name="Last decision"], [data-name="Today"], [data-name="(total)"]) * { font-weight: 700; }
#notes { margin-top: 8px; }
.printing h1 { margin-top: 0; }
@page { size: A4; margin: 10mm 12mm; @bottom-right { content: none; } }
"""


def page_html(allocation: "Allocation") -> str:
    """The whole page, as one file that opens offline."""
    room, shown = _ROOM, exhibits(allocation, _ROOM)
    for table_name in ("parts", "views", "assets"):
        if (spare := _MOST_ROWS - _rows(shown)) > 0:
            room = room._replace(**{table_name: getattr(room, table_name) + spare})
            shown = exhibits(allocation, room)
            room = room._replace(**{table_name: getattr(room, table_name) - (_MOST_ROWS - _rows(shown))})
    places: dict[str, list[Sheet]] = {}
    for each in shown:
        table = frame_table(each.frame, str(each.frame.index.name), each.columns)
        sheet = Sheet(table, each.heading, each.caption, each.name)
        places.setdefault(_SIDE_BY_SIDE.get(each.name, "tables"), []).append(sheet)
    notes = [shorten(note, _LONGEST_NOTE, placeholder="…") for note in allocation.notes[:_MOST_NOTES]]
    if (more := len(allocation.notes) - len(notes)) > 0:
        notes.append(f"There {'is' if more == 1 else 'are'} {count(more, 'more note')} in portfolio.parquet.")
    sections = [
        Section("summary", "", [Callout(paragraphs(allocation))]),
        *(Section(place, "", sheets) for place, sheets in places.items()),
        Section("notes", "", [Text(note) for note in notes]),
    ]
    subtitle = "Weights are shares of wealth. A point is 1% of wealth, and a basis point (bp) is 0.01%."
    if allocation.binding and not len(allocation.limits):
        subtitle += f" Binding: {shorten(allocation.binding, 50, placeholder='…')}."
    return render_page(title(allocation), subtitle, sections, _CSS)


def _rows(shown: list[Exhibit]) -> int:
    """The height of the tables in rows. A heading with its caption takes about three."""
    heights = {"tables": 0, "left": 0, "right": 0}
    for each in shown:
        heights[_SIDE_BY_SIDE.get(each.name, "tables")] += len(each.frame) + 3
    return heights["tables"] + max(heights["left"], heights["right"])
