"""The cells of text with commas, semicolons, tabs or bars between them."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.data.reading.file import Options
from blresearch.data.reading.header import HEAD_ROWS, Header, count_dates, find_header, key_columns
from blresearch.data.reading.numbers import MISSING, decimal_mark, is_number
from blresearch.data.reading.sheet import Sheet
from blresearch.errors import DataError

_SEPARATORS = "\t;|,"  # A comma comes last, as it may be a decimal mark beside any of the others.
_HEAD_BYTES = 1 << 20
# Arrow makes an array per column and block, so wide files need large blocks.
_BLOCK_BYTES = 1 << 25


def dated_sheet(data: bytes, options: Options, what: str) -> Sheet:
    """The cells under the header of a table that has dates. `data` is UTF-8."""
    lines, quoted = _head(data), b'"' in data
    separator = _separator(lines, options)
    rows = _each_alone(lines, separator)
    header = find_header(rows, options, what)
    as_text = key_columns(header, options)
    body = (cell for row in rows[header.first_row :] for n, cell in enumerate(row) if n not in as_text)
    decimal = options.decimal or decimal_mark(body)
    if decimal is None and separator == "," and not quoted:
        decimal = "."
    if decimal is None or options.missing:
        as_text = set(range(len(header.labels)))
    start = sum(len(line.encode()) for line in lines[: header.first_row])
    cells = _even_rows(
        pa.py_buffer(data)[start:], separator, len(header.labels), as_text, decimal or ".", quoted
    )
    if cells is None:
        cells = _uneven_rows(data, separator, header, what)
    if quoted:
        _check_quotes(cells, separator, what)
    cells.columns = header.labels
    return Sheet(cells, header.date_column, decimal, separator != ";")


def text_rows(data: bytes) -> tuple[list[list[str]], bool]:
    """Every row, and whether a point is the usual decimal mark beside their separator."""
    separator = _separator(_head(data))
    try:
        whole = csv.reader(_lines(data), delimiter=separator, skipinitialspace=True, strict=True)
        rows = [list(map(str.strip, row)) for row in whole]
    except csv.Error:  # A quote is stray, and not the start of a cell of several lines.
        rows = _each_alone(_lines(data), separator)
    return rows, separator != ";"


def _separator(lines: list[str], options: Options | None = None) -> str:
    """The one that sets off the most dates, if `options` for dates are given, and then the most numbers."""

    def score(separator: str) -> tuple[int, int]:
        rows = _each_alone(lines, separator)
        with_numbers = sum(len(row) > 1 and any(map(is_number, row)) for row in rows)
        return count_dates(rows, options) if options else 0, with_numbers

    present = [each for each in _SEPARATORS if any(each in line for line in lines)] or [","]
    return max(present, key=score) if len(present) > 1 else present[0]


def _each_alone(lines: Iterable[str], separator: str) -> list[list[str]]:
    """Each line is split alone, so that a stray quote in a title cannot swallow the table."""
    return [list(map(str.strip, next(_split([line], separator), []))) for line in lines]


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _split(lines: Any, separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _head(data: bytes) -> list[str]:
    lines, size = [], 0
    for line in islice(_lines(data), HEAD_ROWS):
        lines.append(line)
        size += len(line)
        if size > _HEAD_BYTES and len(lines) > 20:
            break
    return lines


def _check_quotes(cells: pd.DataFrame, separator: str, what: str) -> None:
    """A quote that is never closed swallows the rows after it into one cell."""
    a_row = rf"[\r\n](?:[^\r\n{separator}]*[{separator}]){{{min(cells.shape[1] - 1, 50)}}}"
    for _, column in cells.select_dtypes("str").items():
        for cell in column[column.str.contains(a_row)].head(1):
            raise DataError(
                f"In {what}, the quote before {cell[:30]!r} is not closed on its line. Correct it."
            )


def _even_rows(
    body: Any, separator: str, width: int, as_text: set[int], decimal: str, quoted: bool
) -> pd.DataFrame | None:
    """The cells, typed by Arrow; None if rows with numbers differ in length."""
    from pyarrow import csv as arrow

    def on_uneven(row: Any) -> str:
        text = row.text.strip()
        is_note = separator not in text and "\n" not in text and not text[:1].isdigit()
        return "skip" if is_note else "error"

    try:
        table = arrow.read_csv(
            pa.BufferReader(body),
            arrow.ReadOptions(
                column_names=[str(n) for n in range(width)], block_size=_BLOCK_BYTES, use_threads=False
            ),
            arrow.ParseOptions(delimiter=separator, newlines_in_values=quoted, invalid_row_handler=on_uneven),
            arrow.ConvertOptions(
                column_types={str(n): pa.string() for n in as_text},
                null_values=MISSING,
                decimal_point=decimal,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.to_pandas(date_as_object=False, use_threads=False)


def _uneven_rows(data: bytes, separator: str, header: Header, what: str) -> pd.DataFrame:
    """The cells as text. Rows may differ in length by empty cells alone, or else columns could slip."""
    labels = header.labels.get_level_values(-1)
    width, needed = len(labels), int(np.flatnonzero(labels != "")[-1:].sum()) + 1
    rows = []
    for number, row in enumerate(_split(islice(_lines(data), header.first_row, None), separator), start=1):
        cut = len(row) < needed and any(cell[:1].isdigit() for cell in row[: (header.date_column or 0) + 1])
        if cut or (any(map(str.strip, row[width:])) and any(map(is_number, row))):
            raise DataError(
                f"Line {header.first_row + number} of {what} has {len(row)} cells where the header has "
                f"{needed}. Look there for a lost or extra separator, a stray quote, or a file that was cut "
                f"short."
            )
        rows.append(row[:width] + [""] * (width - len(row)))
    return pd.DataFrame(rows, columns=range(width), dtype="str")
