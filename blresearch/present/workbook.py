"""A run, an allocation or an evaluation as an Excel workbook, laid out by the registry of columns.

Figures keep their exact values, and only their cells' formats round them. Text stays text.
"""

import io
import math
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from textwrap import wrap
from typing import NamedTuple

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import Cell, WriteOnlyCell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._write_only import WriteOnlyWorksheet

from blresearch.analysis.evaluation.tables import EvaluationTables
from blresearch.analysis.inference.comparison import active_comparison
from blresearch.analysis.inference.risk import risk_table
from blresearch.analysis.memo.tables import MemoTables
from blresearch.core.errors import ConfigError, StorageError
from blresearch.core.storage import put
from blresearch.present import columns as registry
from blresearch.present.columns import Column, Columns, filled, pick
from blresearch.present.evaluation import TABLES, findings, scope
from blresearch.present.memo import exhibits, sentences
from blresearch.present.report.run_tables import assumptions
from blresearch.present.verdict import verdict
from blresearch.results import Record, measures

MOST_CELLS, MOST_COLUMNS = 1_000_000, 16_384
"""Of one sheet. More cells take over ten seconds to write, and Excel has no more columns."""
_LONGEST_TAB, _WIDEST, _FIRST_YEAR, _MOST_WEIGHTS = 31, 90, 1900, 12
_COVER_WIDTHS, _LINE = (32, 110), 15  # In characters, and in points.
_MARK = b"Written by blresearch"
"""The archive's comment. A spreadsheet drops it on saving, so an edited workbook is not taken for ours."""
# What XML cannot hold is written as _xHHHH_, so a text that already looks like that is escaped too.
_UNWRITABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_NOT_IN_A_TAB = re.compile(r"[][:*?/\\'\x00-\x1f\ud800-\U0010ffff]")
_BOLD, _WASH = Font(name="Calibri", size=11, bold=True), PatternFill("solid", fgColor="E8EBF0")
_WRAPPED = Alignment(wrap_text=True, vertical="top")


class Sheet(NamedTuple):
    """A table with a tab of its own. Its index comes first. Absent or empty `columns` are left out."""

    name: str
    about: str
    frame: pd.DataFrame
    columns: Columns


def _wide(name: str, about: str, frame: pd.DataFrame, spec: str) -> Sheet:
    """A table whose columns are named by the data, and whose cells all have the format `spec`."""
    columns = {str(at): Column(str(label), spec) for at, label in enumerate(frame.columns)}
    return Sheet(name, about, frame.set_axis(list(columns), axis=1), columns)


def write_run(
    path: str | Path, record: Record, comparison: pd.DataFrame, strategies: Iterable[str] | None
) -> None:
    """A run's workbook, with the weights of some `strategies`, or else of the first few."""
    chosen = (
        record.strategies[:_MOST_WEIGHTS]
        if strategies is None
        else dict.fromkeys(map(record.check, strategies))
    )
    active = active_comparison(record, comparison.baseline.iloc[0], None)

    def of_strategies(table: str, about: str, name: str, columns: Columns) -> Sheet:
        own = {each: column for each, column in columns.items() if each != "strategy"}
        return Sheet(name, about, record.table(table).set_index("strategy"), own)

    sheets = [
        Sheet("Summary", "Each strategy's results after costs.", record.summary(), registry.SUMMARY),
        Sheet("Comparison", "Is the lead over the baseline real?", comparison, registry.COMPARISON),
        Sheet("Active", "Against the benchmark.", pd.DataFrame(active), registry.ACTIVE),
        Sheet("Risk", "Realised against ex-ante risk.", risk_table(record), registry.RISK_RATIOS),
        of_strategies("scorecard", "How each model forecast.", "Models", registry.SCORECARD),
        of_strategies(
            "view_scorecard", "Each stated view, and each author.", "Views", registry.VIEW_SCORECARD
        ),
        of_strategies("view_calls", "Each time that a view was stated.", "Calls", registry.CALLS),
        _wide("Years", "Returns by calendar year.", measures.calendar_returns(record.returns), ".1%"),
        _wide("Returns", "Returns after costs, by bar.", record.returns, ".2%"),
        _wide("Wealth", "What 1 grew to.", record.wealth, ",.3f"),
        *(
            _wide(f"Weights {each}", f"The targets of {each}.", record.weights[each], ".2%")
            for each in chosen
        ),
        Sheet("Events", "What the checks found.", record.events.set_index("kind"), registry.EVENTS),
    ]
    title = record.manifest["study"].get("title") or "Backtest"
    _write(path, title, verdict(record, comparison, active), assumptions(record.manifest), sheets)


def write_allocation(path: str | Path, today: MemoTables) -> None:
    """An allocation's workbook."""
    weights = registry.ALLOCATION
    if not today.has_trades:
        weights = {name: column for name, column in weights.items() if name not in ("held", "trade")}
    moves = pick(weights, "previous") | exhibits.move_columns(today.moves.columns) | pick(weights, "weight")
    sheets = [
        Sheet("Portfolio", "The targets, and the trades that reach them.", today.table, weights),
        Sheet("Orders", "The trades in shares.", pd.DataFrame(today.orders), registry.ORDERS),
        Sheet(
            "Forwards",
            "The sales that hedge the currencies.",
            pd.DataFrame(today.forwards),
            registry.FORWARDS,
        ),
        Sheet("Views", "The views that stand.", today.views.rename_axis("name"), registry.VIEWS),
        _wide("Effects", "The targets less those without each view.", today.effects, "+.2%"),
        Sheet(
            "Why it moved",
            "What each cause adds.",
            today.moves.join(today.table[["previous", "weight"]]),
            moves,
        ),
        Sheet("Categories", "The sums over each category.", today.categories, weights),
        Sheet("Limits", "The limits that bind.", exhibits.shown_limits(today), registry.LIMITS),
        Sheet("Stress tests", "The targets in shocks and past periods.", today.stress, registry.STRESS),
    ]
    said = [*sentences.paragraphs(today), *sentences.footnotes(today)]
    _write(
        path, sentences.title(today), said, sentences.facts(today) | {"Cash": f"{today.cash:z.1%}"}, sheets
    )


def write_evaluation(path: str | Path, evaluation: EvaluationTables) -> None:
    """An evaluation's workbook."""
    sheets = [
        Sheet(heading, about, getattr(evaluation, name).set_index("model"), columns)
        for name, (heading, about, columns) in TABLES.items()
    ]
    title, method = scope(evaluation)
    _write(path, title, [*findings(evaluation), method], {}, sheets)


def _write(
    path: str | Path, title: str, paragraphs: Sequence[str], facts: Mapping[str, str], sheets: Iterable[Sheet]
) -> None:
    """Write a cover with the findings and the contents, each sheet that has rows, and a glossary."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".xlsx":
        raise ConfigError(f"A workbook's name must end in .xlsx, and {path.name!r} does not.")
    try:
        if path.exists() and not path.read_bytes().endswith(_MARK):
            raise StorageError(
                f"{path} was edited, or blresearch did not write it, so it will not be replaced. Move it, or "
                "use another name."
            )
        put(path, _workbook(title, paragraphs, facts, sheets))
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror or error}.") from error


def _workbook(
    title: str, paragraphs: Sequence[str], facts: Mapping[str, str], sheets: Iterable[Sheet]
) -> bytes:
    book, contents, glossary = Workbook(write_only=True), [], []
    book.properties.creator, cover = "blresearch", book.create_sheet("About")
    for sheet in sheets:
        columns, rows = filled(sheet.frame, sheet.columns), len(sheet.frame)
        if rows * len(columns) > MOST_CELLS or len(columns) >= MOST_COLUMNS:
            size = f"{rows:,} rows by {len(columns):,} columns"
            contents.append(
                (sheet.name, f"Left out: {size} are too many for a sheet. Use the parquet files.")
            )
        elif columns:
            tab = _add_table(book, sheet._replace(columns=columns))
            contents.append((tab, sheet.about))
            glossary += [(tab, each.heading, each.explanation) for each in columns.values() if each.meaning]
    meanings = pd.DataFrame(glossary, columns=["sheet", "Column", "Meaning"]).set_index("sheet")
    _add_table(book, Sheet("Glossary", "", meanings, {name: Column(name) for name in meanings}), 120)
    lines = [(title, ""), *(("", text) for text in paragraphs), ("", ""), *facts.items(), ("", "")]
    _fill_cover(cover, [*lines, *contents, ("Glossary", "What each column means.")])
    book.save(content := io.BytesIO())
    with zipfile.ZipFile(content, "a") as archive:
        archive.comment = _MARK
    return content.getvalue()


def _fill_cover(page: WriteOnlyWorksheet, lines: Iterable[tuple[str, str]]) -> None:
    page.column_dimensions["A"].width, page.column_dimensions["B"].width = _COVER_WIDTHS
    page.sheet_view.showGridLines = False
    _fit_to_paper(page)
    for row, (name, text) in enumerate(lines, 1):
        page.row_dimensions[row].height = _height(text, _COVER_WIDTHS[1])
        first, second = (_set(WriteOnlyCell(page), each or None) for each in (name, text))
        first.font, first.alignment, second.alignment = _BOLD, Alignment(vertical="top"), _WRAPPED
        page.append([first, second])


def _height(text: str, width: int) -> int:
    """Of a row that shows all of a wrapped text, in points. Not every spreadsheet works that out itself."""
    return _LINE * max(len(wrap(text, width - 2)), 1)


def _add_table(book: Workbook, sheet: Sheet, widest: int = _WIDEST) -> str:
    """Add one table, with a filter and fixed headings. Returns the name of its tab."""
    page = book.create_sheet(_tab_name(sheet.name, book.sheetnames))
    index, headings, cells, height = sheet.frame.index.to_frame(index=False), [], [], _LINE
    labelled = [
        (Column(str(name).capitalize()), labels if labels.dtype.kind == "M" else labels.astype("str"))
        for name, labels in index.items()
    ]
    labelled += [(column, sheet.frame[name]) for name, column in sheet.columns.items()]
    for at, (column, values) in enumerate(labelled, 1):
        heading, cell = _set(WriteOnlyCell(page), column.heading), WriteOnlyCell(page)
        heading.font, heading.fill = _BOLD, _WASH
        side, indent = "right" if column.spec else "left", min(at - 1, 1)
        heading.alignment = Alignment(side, "top", wrap_text=True, indent=indent)
        cell.alignment = Alignment(side, indent=indent)
        cell.number_format = "yyyy-mm-dd" if values.dtype.kind == "M" else _number_format(column.spec)
        ends = [values.min(), values.max()] if column.spec else values.dropna().unique()
        words = [*column.heading.split(), *(column.text(each) for each in ends if pd.notna(each))]
        width = min(max(9, len(column.heading) // 2, *map(len, words)) + 4, widest)
        page.column_dimensions[get_column_letter(at)].width = width
        height = max(height, _height(column.heading, width - 1))
        headings.append(heading)
        cells.append(cell)
    page.freeze_panes = f"{get_column_letter(index.shape[1] + 1)}2"
    page.auto_filter.ref = f"A1:{get_column_letter(len(cells))}{len(sheet.frame) + 1}"
    page.print_title_rows, page.row_dimensions[1].height = "1:1", height
    _fit_to_paper(page)
    page.append(headings)
    # A row is written as it is appended, so one formatted cell serves a whole column.
    for row in zip(
        *(own.astype(object).where(own.notna(), None).tolist() for _, own in labelled), strict=True
    ):
        page.append(
            [each if each is None else _set(cell, each) for cell, each in zip(cells, row, strict=True)]
        )
    return page.title


def _fit_to_paper(page: WriteOnlyWorksheet) -> None:
    page.sheet_properties.pageSetUpPr.fitToPage = True
    page.page_setup.orientation, page.page_setup.fitToHeight = "landscape", 0


def _set(cell: Cell, value: object) -> Cell:
    """Put a value in a cell. What Excel has no value for, such as infinity or the year 1890, becomes text."""
    if isinstance(value, float) and math.isinf(value):
        value = "∞" if value > 0 else "−∞"
    elif isinstance(value, bool):
        value = "yes" if value else "no"
    elif isinstance(value, pd.Timestamp) and value.year <= _FIRST_YEAR:
        value = f"{value:%Y-%m-%d}"
    if isinstance(value, str):
        cell.value = _UNWRITABLE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        cell.data_type = "s"  # Otherwise "=A1" is a formula, and "#N/A" an error.
    else:
        cell.value = value
    return cell


def _number_format(spec: str) -> str:
    """A column's format in Excel's terms, such as "0.0%" for ".1%". With none, it is that of text."""
    if not spec:
        return "@"
    if spec.endswith("g"):
        return "General"
    digits = int(match[1]) if (match := re.search(r"\.(\d+)", spec)) else 0
    plain = ("#,##0" if "," in spec else "0") + f".{'0' * digits}" * bool(digits) + "%" * spec.endswith("%")
    least = f"0.{'0' * (digits + 2 * spec.endswith('%'))}5"  # What rounds to zero has no sign.
    return f"[>={least}]+{plain};[<=-{least}]-{plain};{plain}" if spec.startswith("+") else plain


def _tab_name(wanted: str, taken: Iterable[str]) -> str:
    """A name that Excel allows: short, without certain characters, and unlike the others in any case."""
    name = clean = _NOT_IN_A_TAB.sub("_", wanted)[:_LONGEST_TAB]
    used, number = {each.casefold() for each in taken}, 1
    while name.casefold() in used:
        number += 1
        name = clean[: _LONGEST_TAB - len(f" ({number})")] + f" ({number})"
    return name
