"""The cells of Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook

from blresearch.data.reading import names
from blresearch.data.reading.file import Options
from blresearch.data.reading.header import HEAD_ROWS, Sheet, count_dates, find_header, key_columns
from blresearch.data.reading.numbers import UNCALCULATED
from blresearch.data.reading.schema import Schema
from blresearch.errors import DataError, listing, suggestion
from blresearch.units import split_heading

Cells = list[list[Any]]
_TYPED_ROWS = 2_000
_XML = (".xlsx", ".xlsm")
# A formula whose result is text may rightly be empty.
_NO_VALUE = rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v>%b</v>)?</c>'
_LITERALS = re.compile(r'"[^"]*"|\\.')  # In a number format, these are shown and scale nothing.


def dated_sheet(path: Path, options: Options, schema: Schema) -> Sheet:
    """The one sheet that has a table of dates."""
    rows, merged = _open(
        path,
        options,
        lambda rows: count_dates(_texts(rows[:HEAD_ROWS]), options, schema) > 1,
        bool(schema.roles),
    )
    header = find_header(_texts(rows[:HEAD_ROWS]), options, schema, path.name)
    keys = key_columns(header, options, schema)
    # pandas saves a (date, asset) index with each date merged down its rows.
    for (top, left), (bottom, _) in merged:
        if top >= header.first_row and left in keys:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    cells = pd.DataFrame(rows[header.first_row :], columns=header.labels, dtype=object)
    return Sheet(cells.mask(cells == "").infer_objects(), header.date_column, currencies=header.currencies)


def text_rows(path: Path, options: Options) -> list[list[str]]:
    """The rows of the one sheet that is not empty."""
    return _texts(_open(path, options, bool)[0])


def _texts(rows: Cells) -> list[list[str]]:
    return [[names.text_of(cell) for cell in row] for row in rows]


def _open(
    path: Path, options: Options, has_table: Callable[[Cells], bool], typed: bool = False
) -> tuple[Cells, Any]:
    """The cells and merged ranges of the sheet that is named, or else of the only one with a table.

    In a small table that a person may have `typed`, every cell that shows a percent sign keeps it.
    """
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if options.sheet is not None and options.sheet not in book.sheet_names:
        hint = suggestion(options.sheet, book.sheet_names)
        raise DataError(f"{path.name} has no sheet {options.sheet!r}. {hint}")
    titles = [options.sheet] if options.sheet else book.sheet_names
    merges = path.suffix.lower() != ".ods"  # calamine cannot list them there.
    opened = {title: book.get_sheet_by_name(title, load_merged_cells=merges) for title in titles}
    sheets = {title: sheet.to_python(skip_empty_area=False) for title, sheet in opened.items()}
    filled = [title for title, rows in sheets.items() if len(sheets) == 1 or has_table(rows)]
    if len(filled) > 1:
        raise DataError(f"{path.name} has tables on the sheets {listing(filled)}. Choose one with sheet=.")
    title = (filled or titles)[0]
    _mark_formulas(sheets[title], path, title)
    _mark_percentages(sheets[title], path, title, options, typed and len(sheets[title]) <= _TYPED_ROWS)
    return sheets[title], opened[title].merged_cell_ranges if merges else ()


def _mark_formulas(rows: Cells, path: Path, title: str) -> None:
    """Mark formulas with no stored value, as in a workbook that a program wrote and nobody opened."""
    if path.suffix.lower() not in _XML:
        return
    with zipfile.ZipFile(path) as book:
        parts = book.namelist()
        # XlsxWriter stores 0 for each formula, and asks for all to be calculated.
        pending = any(
            b'fullCalcOnLoad="1"' in book.read(part) for part in parts if part.endswith("workbook.xml")
        )
        pattern = re.compile(_NO_VALUE % (b"0?" * pending))
        sheets = (book.read(part) for part in parts if "worksheets/sheet" in part)
        if not any((b"<f>" in xml or b"<f " in xml) and pattern.search(xml) for xml in sheets):
            return
    for n, cells in enumerate(_styled_rows(path, title, data_only=False)):
        for column in (at for at, cell in enumerate(cells) if cell.data_type == "f"):
            rows += [[] for _ in range(len(rows), n + 1)]
            rows[n] += [""] * (column + 1 - len(rows[n]))
            if rows[n][column] in ("", 0)[: 1 + pending]:
                rows[n][column] = UNCALCULATED
    width = max(map(len, rows), default=0)
    for row in rows:
        row += [""] * (width - len(row))


def _styled_rows(path: Path, title: str, data_only: bool) -> Iterator[tuple[Any, ...]]:
    """A sheet's cells with their formats and formulas, which calamine does not give. It is far slower."""
    from openpyxl import load_workbook

    with path.open("rb") as file:
        sheet = load_workbook(file, read_only=True, data_only=data_only)[title]
        sheet.reset_dimensions()
        yield from sheet.iter_rows()


def _mark_percentages(rows: Cells, path: Path, title: str, options: Options, everywhere: bool) -> None:
    """Where bare numbers are in percent, write the cells that are formatted as percentages with their sign.

    A workbook stores the cell that shows 60% as 0.6, and only its format tells it from a typed 0.6.
    """
    headed: dict[int, tuple[int, str]] = {}
    for n, row in reversed(list(enumerate(rows[:HEAD_ROWS]))):
        heading = ""
        for column, cell in enumerate(row):  # A merged heading holds its text in the first of its columns.
            if cell != "":
                heading = cell if isinstance(cell, str) and split_heading(cell).divisor else ""
            if heading:
                headed[column] = n, heading
    has_formats = path.suffix.lower() in _XML
    everywhere = has_formats and bool(options.percent or (everywhere and options.percent is None))
    if not everywhere and (not headed or options.percent is not None):
        return
    if not has_formats:
        for column, (top, label) in headed.items():
            sizes = [abs(row[column]) for row in rows[top:] if isinstance(row[column], float)]
            if 0 < max(sizes, default=0) <= 1:
                raise DataError(
                    f"Under {label!r} in {path.name}, {max(sizes):g} could be shown as {max(sizes):g} or as "
                    f"{100 * max(sizes):g}%. Save the file as .xlsx, or give percent=True or False."
                )
        return
    for row, formatted in zip(rows, _styled_rows(path, title, data_only=True), strict=False):
        columns = range(min(len(row), len(formatted)))
        for column in columns if everywhere else headed.keys() & columns:
            is_amount = isinstance(row[column], int | float)
            if is_amount and "%" in _LITERALS.sub("", formatted[column].number_format or ""):
                row[column] = f"{100 * row[column]:.15g}%".replace(".", options.decimal or ".")
