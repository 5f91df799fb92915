"""The cells of Excel and OpenDocument workbooks."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from python_calamine import CalamineWorkbook

from blresearch.data.reading import names
from blresearch.data.reading.file import Options
from blresearch.data.reading.header import HEAD_ROWS, count_dates, find_header, key_columns
from blresearch.data.reading.sheet import Sheet
from blresearch.errors import DataError, listing, suggestion
from blresearch.units import split_heading

Cells = list[list[Any]]
_LITERALS = re.compile(r'"[^"]*"|\\.')  # In a number format, these are shown and scale nothing.


def dated_sheet(path: Path, options: Options) -> Sheet:
    """The one sheet that has a table of dates."""
    rows, merged = _open(path, options, lambda rows: count_dates(_texts(rows[:HEAD_ROWS]), options) > 1)
    header = find_header(_texts(rows[:HEAD_ROWS]), options, path.name)
    keys = key_columns(header, options)
    # pandas saves a (date, asset) index with each date merged down its rows.
    for (top, left), (bottom, _) in merged:
        if top >= header.first_row and left in keys:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    cells = pd.DataFrame(rows[header.first_row :], columns=header.labels, dtype=object)
    return Sheet(cells.mask(cells == "").infer_objects(), header.date_column)


def text_rows(path: Path, options: Options) -> list[list[str]]:
    """The rows of the one sheet that is not empty."""
    return _texts(_open(path, options, bool)[0])


def _texts(rows: Cells) -> list[list[str]]:
    return [[names.text_of(cell) for cell in row] for row in rows]


def _open(path: Path, options: Options, has_table: Callable[[Cells], bool]) -> tuple[Cells, Any]:
    """The cells and merged ranges of the sheet that is named, or else of the only one with a table."""
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if options.sheet is not None and options.sheet not in book.sheet_names:
        hint = suggestion(options.sheet, book.sheet_names)
        raise DataError(f"{path.name} has no sheet {options.sheet!r}. {hint}")
    titles = [options.sheet] if options.sheet else book.sheet_names
    merges = path.suffix.lower() != ".ods"  # calamine cannot list them there.
    opened = {title: book.get_sheet_by_name(title, load_merged_cells=merges) for title in titles}
    sheets = {title: sheet.to_python(skip_empty_area=False) for title, sheet in opened.items()}
    filled = [title for title, rows in sheets.items() if has_table(rows)]
    if len(filled) > 1:
        raise DataError(f"{path.name} has tables on the sheets {listing(filled)}. Choose one with sheet=.")
    title = (filled or titles)[0]
    _mark_percentages(sheets[title], path, title, options)
    return sheets[title], opened[title].merged_cell_ranges if merges else ()


def _mark_percentages(rows: Cells, path: Path, title: str, options: Options) -> None:
    """Where bare numbers are in percent, write the cells that are formatted as percentages with their sign.

    A workbook stores the cell that shows 60% as 0.6, and only its format tells it from a typed 0.6.
    """
    headed = {
        column: (n, cell)
        for n, row in reversed(list(enumerate(rows[:HEAD_ROWS])))
        for column, cell in enumerate(row)
        if isinstance(cell, str) and split_heading(cell).divisor
    }
    has_formats = path.suffix.lower() in (".xlsx", ".xlsm")
    if not (has_formats and options.percent) and (not headed or options.percent is not None):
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
    from openpyxl import load_workbook

    with path.open("rb") as file:
        sheet = load_workbook(file, read_only=True, data_only=True)[title]
        sheet.reset_dimensions()
        for row, formatted in zip(rows, sheet.iter_rows(), strict=False):
            columns = range(min(len(row), len(formatted)))
            for column in columns if options.percent else headed.keys() & columns:
                is_amount = isinstance(row[column], int | float)
                if is_amount and "%" in _LITERALS.sub("", formatted[column].number_format or ""):
                    row[column] = f"{100 * row[column]:.15g}%".replace(".", options.decimal or ".")
