"""Files as frames of raw cells under their header: delimited text, Excel and parquet."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from blresearch.data.reading import limits, names
from blresearch.data.reading.file import Options
from blresearch.data.reading.header import HEAD_ROWS, Header, date_column, find_header
from blresearch.data.reading.numbers import MISSING, decimal_mark, is_number
from blresearch.errors import DataError, Error, listing, suggestion
from blresearch.units import split_heading

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
SUFFIXES = (".csv", ".tsv", ".txt", ".zip", *_PARQUET, *_WORKBOOKS, *_PACKED)
_SEPARATORS = ",;\t|"
_HEAD_BYTES = 1 << 20
# Arrow makes an array per column and block, so wide files need large blocks.
_BLOCK_BYTES = 1 << 25
_LITERALS = re.compile(r'"[^"]*"|\\.')  # In a number format, these are shown and scale nothing.
_KEYS = (*names.ASSETS, *names.VAGUE_ASSETS, *names.DATES, "model", "view", "versus")


class Sheet(NamedTuple):
    """Raw cells, and what the file showed about how its numbers are written."""

    cells: pd.DataFrame
    date_column: int | None = None
    decimal: str | None = None
    point_is_usual: bool = True


def read_sheet(path: Path, options: Options) -> Sheet:
    """The cells of a file. Its suffix gives the format."""
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise DataError(f"{path.name} is not a workbook. Leave sheet= out.")
    try:
        limit = limits.MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else None
        limits.check_bytes(path.stat().st_size, path.name, limit)
        if suffix in _PARQUET:
            return _parquet(path)
        return _workbook(path, options) if suffix in _WORKBOOKS else _delimited(path, options)
    except Error:
        raise
    except FileNotFoundError:
        beside = [file.name for file in islice(path.parent.glob("*.*"), 1000) if file.suffix in SUFFIXES]
        hint = suggestion(path.name, beside) if beside else "Check the path."
        raise DataError(f"There is no file {path}. {hint}") from None
    except UnicodeDecodeError:
        raise DataError(f"{path.name} is not UTF-8 text. Save it as CSV UTF-8, Excel or parquet.") from None
    except (
        OSError,
        EOFError,
        csv.Error,
        zlib.error,
        lzma.LZMAError,
        zipfile.BadZipFile,
        pa.ArrowException,
    ) as error:
        raise _damaged(path, error) from None


def _damaged(path: Path, error: Exception) -> DataError:
    return DataError(f"Cannot read {path.name}: {str(error).rstrip('.')}. Save or download it again.")


def _parquet(path: Path) -> Sheet:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        limits.check_shape(1, file.metadata.num_columns, path.name)
        limits.check_bytes(8 * file.metadata.num_rows * file.metadata.num_columns, path.name)
        return Sheet(file.read().to_pandas(date_as_object=False))


def _workbook(path: Path, options: Options) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    def head(rows: list[list[Any]]) -> list[list[str]]:
        return [[names.text_of(cell) for cell in row] for row in rows[:HEAD_ROWS]]

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if options.sheet is not None and options.sheet not in book.sheet_names:
            hint = suggestion(options.sheet, book.sheet_names)
            raise DataError(f"{path.name} has no sheet {options.sheet!r}. {hint}")
        titles = [options.sheet] if options.sheet else book.sheet_names
        merges = path.suffix.lower() != ".ods"  # calamine cannot list them there.
        opened = {title: book.get_sheet_by_name(title, load_merged_cells=merges) for title in titles}
        sheets = {title: sheet.to_python(skip_empty_area=False) for title, sheet in opened.items()}
    except CalamineError as error:
        raise _damaged(path, error) from None
    dated = [title for title, rows in sheets.items() if date_column(head(rows), options)[1] > 1]
    if len(dated) > 1:
        raise DataError(f"{path.name} has tables on the sheets {listing(dated)}. Choose one with sheet=.")
    title = (dated or titles)[0]
    rows = sheets[title]
    _mark_percentages(rows, path, title, options)
    header = find_header(head(rows), options, path.name)
    keys = _key_columns(header, options)
    # pandas saves a (date, asset) index with each date merged down its rows.
    for (top, left), (bottom, _) in opened[title].merged_cell_ranges if merges else ():
        if top >= header.first_row and left in keys:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    cells = pd.DataFrame(rows[header.first_row :], columns=header.labels, dtype=object)
    return Sheet(cells.mask(cells == "").infer_objects(), header.date_column)


def _mark_percentages(rows: list[list[Any]], path: Path, title: str, options: Options) -> None:
    """Under a heading in percent, write the cells that are formatted as percentages with their sign.

    A workbook stores the cell that shows 60% as 0.6, and only its format tells it from a typed 0.6.
    """
    headed = {
        column: (n, cell)
        for n, row in reversed(list(enumerate(rows[:HEAD_ROWS])))
        for column, cell in enumerate(row)
        if isinstance(cell, str) and split_heading(cell).divisor
    }
    if not headed or options.percent is not None:
        return
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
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
            for column in headed.keys() & range(len(formatted)):
                is_amount = isinstance(row[column], int | float)
                if is_amount and "%" in _LITERALS.sub("", formatted[column].number_format or ""):
                    row[column] = f"{100 * row[column]:.15g}%".replace(".", options.decimal or ".")


def _key_columns(header: Header, options: Options) -> set[int]:
    """The columns that hold dates and names."""
    keys = {names.plain(name) for name in (options.asset, options.date) if name}.union(_KEYS)
    return {header.date_column, *(n for n, label in enumerate(header.labels) if names.plain(label) in keys)}


def _unpacked(path: Path) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            inside = [
                m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith(".")
            ]
            if len(inside) != 1:
                raise DataError(
                    f"{path.name} holds {len(inside)} files. Unpack it, and name one or the folder."
                )
            limits.check_bytes(inside[0].file_size, path.name)
            return archive.read(inside[0])
    if suffix not in _PACKED:
        return path.read_bytes()
    data = io.BytesIO()
    with _PACKED[suffix](path) as file:
        while block := file.read(_BLOCK_BYTES):
            data.write(block)
            limits.check_bytes(data.tell(), path.name)
    return data.getvalue()


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig", newline="")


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


def _delimited(path: Path, options: Options) -> Sheet:
    data = _unpacked(path)
    lines, quoted = _head(data), b'"' in data
    # Each line is split alone, so that a stray quote in a title cannot swallow the header.
    splits = {
        separator: [list(map(str.strip, next(_split([line], separator), []))) for line in lines]
        for separator in _SEPARATORS
        if any(separator in line for line in lines)
    } or {",": [[line.strip()] for line in lines]}
    separator = max(splits, key=lambda each: date_column(splits[each], options)[1] if len(splits) > 1 else 0)
    rows = splits[separator]
    header = find_header(rows, options, path.name)
    as_text = _key_columns(header, options)
    body = (cell for row in rows[header.first_row :] for n, cell in enumerate(row) if n not in as_text)
    decimal = options.decimal or decimal_mark(body)
    if decimal is None and separator == "," and not quoted:
        decimal = "."
    if decimal is None or options.missing:
        as_text = set(range(len(header.labels)))
    start = sum(len(line.encode()) for line in lines[: header.first_row]) + 3 * data.startswith(
        b"\xef\xbb\xbf"
    )
    cells = _even_rows(
        pa.py_buffer(data)[start:], separator, len(header.labels), as_text, decimal or ".", quoted
    )
    if cells is None:
        cells = _uneven_rows(data, separator, header, path.name)
    if quoted:
        _check_quotes(cells, separator, path.name)
    cells.columns = header.labels
    return Sheet(cells, header.date_column, decimal, separator != ";")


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
    """The cells, typed by Arrow; None if rows with numbers differ in length or the text is not UTF-8."""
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
    if pa.binary() in table.schema.types:
        return None
    return table.to_pandas(date_as_object=False, use_threads=False)


def _uneven_rows(data: bytes, separator: str, header: Header, what: str) -> pd.DataFrame:
    """The cells as text. Rows may differ in length by empty cells alone, or else columns could slip."""
    labels = header.labels.get_level_values(-1)
    width, needed = len(labels), int(np.flatnonzero(labels != "")[-1:].sum()) + 1
    rows = []
    for number, row in enumerate(_split(islice(_lines(data), header.first_row, None), separator), start=1):
        cut = len(row) < needed and any(cell[:1].isdigit() for cell in row[: header.date_column + 1])
        if cut or (any(map(str.strip, row[width:])) and any(map(is_number, row))):
            raise DataError(
                f"Line {header.first_row + number} of {what} has {len(row)} cells where the header has "
                f"{needed}. Look there for a lost or extra separator, a stray quote, or a file that was cut "
                f"short."
            )
        rows.append(row[:width] + [""] * (width - len(row)))
    return pd.DataFrame(rows, columns=range(width), dtype="str")
