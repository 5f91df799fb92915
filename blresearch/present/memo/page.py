"""The memo's page, which prints on one sheet of A4, with its chart; and the memo in a notebook."""

from textwrap import shorten

import numpy as np

from blresearch.analysis.memo.tables import MemoTables
from blresearch.present import charts
from blresearch.present.document import (
    Block,
    Callout,
    Section,
    TableBlock,
    Text,
    captioned,
    figure,
    render_fragment,
    render_page,
)
from blresearch.present.memo.exhibits import Exhibit, exhibits
from blresearch.present.memo.sentences import (
    SHORT_NAME,
    VISIBLE,
    decision,
    footnotes,
    grounds,
    paragraphs,
    plainly,
    subtitle,
    title,
)
from blresearch.present.tables import count, frame_table
from blresearch.results import names

_MOST_NOTES, _LONGEST_NOTE, _MOST_BARS = 3, 240, 10
_PLACES = {"allocation": "trades", "categories": "left", "limits": "left", "stress": "right"}
_WRAPPED = {"author": 70, "words": 200, "largest": 160, "level": 70}
"""The columns of text, with their least widths in pixels."""
_UNITS = "A point is 1% of the fund, and a basis point (bp) is 0.01%."
# print.js sets --width, so that the page has the shape of --sheet. A4 has room for 703 by 1,047 pixels.
_CSS = """
main { max-width: 978px; display: flex; flex-wrap: wrap; column-gap: 22px; }
header, section { flex: 1 1 100%; min-width: 0; }
#summary { flex: 1 1 460px; }
#bets { flex: 1 1 420px; }
#bets:not(:has(figure)) { display: none; }
#left { flex: 1 1 500px; }
#right { flex: 1 1 340px; }
h1 { margin-top: 20px; font-size: 21px; line-height: 1.2; }
h3 { display: inline; margin-right: 8px; font-size: 14px; }
.note { margin: 2px 0; font-size: 11.5px; line-height: 1.3; }
header .note { font-size: 13px; }
.verdict { margin-top: 8px; padding: 2px 14px; font-size: 13px; line-height: 1.35; }
.verdict p { margin: 5px 0; }
.verdict p:first-child { font-size: 15px; font-weight: 600; }
#doubts .verdict { border-color: #c93c4b; background: #fdf2f3; }
.gallery { margin: 8px 0 0; }
figure { flex-basis: 100%; }
.table, .printing .table { display: block; margin: 10px 0 0; }
.caption, figcaption { font-size: 11.5px; line-height: 1.25; }
.tools { display: none; }
.sheet, .printing .sheet { margin-top: 3px; max-height: none; }
table { font-size: 12px; line-height: 1.25; }
th, td, .printing :is(th, td) { position: static; padding: 1px 6px; }
thead th { pointer-events: none; }
.numeric tbody th { width: auto; min-width: 110px; }
.views .numeric tbody th { min-width: 96px; }
#grounds p { margin: 6px 0 0; font-size: 13px; line-height: 1.35; }
.name { font-weight: normal; }
.allocation :is(td:nth-child(-n + 4)), tr[data-name="(total)"] * { font-weight: 700; }
#notes { margin-top: 8px; }
.printing h1 { margin-top: 0; }
@page { size: A4; margin: 10mm 12mm; @bottom-right { content: none; } }
.printing main { --sheet: 1.42; width: calc(var(--width) * 1px); }
@media print { .printing main { zoom: calc(698 / var(--width)); } }
"""


def _block(exhibit: Exhibit) -> TableBlock:
    name, heading, caption, frame, columns = exhibit
    return TableBlock(frame_table(frame, str(frame.index.name), columns), heading, caption, name)


def page_html(allocation: MemoTables) -> str:
    """The whole page, as one file that opens offline."""
    places: dict[str, list[Block]] = {
        "trades": [],
        "grounds": [Text(each, True) for each in grounds(allocation)],
    }
    css = [_CSS]
    for each in exhibits(allocation):
        places.setdefault(_PLACES.get(each.name, "grounds"), []).append(_block(each))
        css += [
            f".{each.name} .numeric tr > :nth-child({at}) "
            f"{{ min-width: {_WRAPPED[name]}px; text-align: left; white-space: normal; }}"
            for at, name in enumerate(each.columns, 2)
            if name in _WRAPPED
        ]
    doubts = plainly(allocation.doubts)
    notes = [shorten(note, _LONGEST_NOTE, placeholder="…") for note in footnotes(allocation)]
    if (more := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"And {count(more, 'more note')}, in portfolio.parquet and the workbook."]
    sections = [
        Section("doubts", "", [Callout(doubts)]) if doubts else None,
        Section("summary", "", [Callout(decision(allocation))]),
        Section("bets", "", [figure(bets, allocation)]),
        *(Section(place, "", sheets) for place, sheets in places.items()),
        Section("notes", "", [Text(note) for note in (*notes, _UNITS)]),
    ]
    return render_page(title(allocation), subtitle(allocation), sections, "".join(css))


def notebook_html(allocation: MemoTables) -> str:
    """The decision, its trades and its views, as a fragment of HTML with no script."""
    tables = [_block(each) for each in exhibits(allocation) if each.name in ("allocation", "views")]
    notes = [subtitle(allocation), *footnotes(allocation)]
    return render_fragment(title(allocation), paragraphs(allocation), tables, notes)


@captioned("Bars are the targets, and ticks the weights before the trades.")
def bets(allocation: MemoTables) -> charts.Chart:
    """The largest over- and underweights or, with no benchmark, the largest weights."""
    table = allocation.table
    relative, base = table["benchmark"].notna().any(), table["benchmark"].fillna(0)
    both = table[["weight", "held"] if allocation.has_trades else ["weight"]].sub(base, axis=0)
    sizes = both.abs().max(axis=1)
    if not (visible := int((sizes >= VISIBLE / 10).sum())):
        raise charts.NothingToDrawError("The portfolio matches its benchmark.")
    # Each side gets its rows, as the many small underweights of a long-only fund would otherwise get none.
    ranks = sizes[sizes >= VISIBLE / 10].groupby(both["weight"] < 0).rank(method="first", ascending=False)
    shown = both.loc[ranks.nsmallest(_MOST_BARS).index].sort_values("weight", ascending=False)
    places, after = np.arange(len(shown)), shown["weight"].to_numpy()
    hover = {"hovertext": charts.escaped(shown.index), "hovertemplate": "%{hovertext}: %{x:.2%}"}
    colours = {"marker": {"color": [charts.RED if each < 0 else charts.BLUE for each in after]}}
    traces = [charts.bars(after, places, "Target", charts.BLUE, orientation="h", width=0.6) | hover | colours]
    if allocation.has_trades:
        tick = {"symbol": "line-ns-open", "color": charts.INK, "size": 11, "line": {"width": 2}}
        traces.append(charts.dots(shown["held"].to_numpy(), places, tick, name="Before") | hover)
    heading = "over- and underweights" if relative else "weights"
    heading = f"Largest {heading}" if visible > _MOST_BARS else heading.capitalize()
    labels = charts.escaped(names.shorten(shown.index, SHORT_NAME))
    x = charts.percent_axis(nticks=5, tickangle=0, zerolinecolor=charts.MUTED)
    return charts.by_row(heading, traces, x, labels, len(shown) - 2, least=210, showlegend=False)
