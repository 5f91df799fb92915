"""The one place where a file is opened. Its suffix gives the format: text, a workbook or parquet."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from blresearch.core.errors import DataError, listing, suggestion
from blresearch.core.units import split_heading
from blresearch.io import names
from blresearch.io.dates import is_date
from blresearch.io.file import MAX_UNDATED_BYTES, MAX_WORKBOOK_BYTES, Options, check_bytes, check_shape
from blresearch.io.header import HEAD_ROWS, Header, TextRows, count_dates, find_header, key_columns
from blresearch.io.numbers import MISSING, UNCALCULATED, decimal_mark, is_figure, is_number
from blresearch.io.table import Table

_PACKED: dict[str, Callable[[Path], io.BufferedIOBase]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
# Excel's CSV UTF-8, Unicode text and CSV, in order of preference. A table has too few words to tell more.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".zip", *_PARQUET, *_WORKBOOKS, *_PACKED)
_DAMAGE = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)
_SEPARATORS = "\t;|,"  # A comma comes last, as it may be a decimal mark beside any of the others.
_HEAD_BYTES = 1 << 20
# Arrow makes an array per column and block, so wide files need large blocks.
_BLOCK_BYTES = 1 << 25

Cells = list[list[Any]]
_TYPED_ROWS = 2_000
_XML = (".xlsx", ".xlsm")
# A formula whose result is text may rightly be empty.
_NO_VALUE = rb'<c (?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v>%b</v>)?</c>'
_LITERALS = re.compile(r'"[^"]*"|\\.')  # In a number format, these are shown and scale nothing.


def read_dated(path: Path, table: Table) -> tuple[Table, int | None]:
    """`table` with the cells of a file that has dates, and the column of the dates, if it is known."""
    with _opening(path, table.options) as suffix:
        if suffix in _PARQUET:
            return table.with_cells(_parquet(path)), None
        if suffix in _WORKBOOKS:
            return _dated_workbook(path, table)
        return _delimited(utf8_contents(path), table)


def read_rows(path: Path, table: Table) -> tuple[Table, TextRows]:
    """`table` with the decimal mark of a small file that needs no dates, and its rows as text."""
    separator = ""
    with _opening(path, table.options, MAX_UNDATED_BYTES) as suffix:
        if suffix in _WORKBOOKS:
            rows = _texts(_open_workbook(path, table.options, bool)[0])
        elif suffix in _PARQUET:
            frame = _parquet(path)
            frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
            rows = [
                list(map(names.cell_text, row)) for row in (frame.columns, *frame.astype(object).to_numpy())
            ]
        else:
            data = utf8_contents(path, MAX_UNDATED_BYTES)
            separator = _separator(
                _head(data), lambda rows: sum(len(row) > 1 and any(map(is_date, row)) for row in rows)
            )
            try:
                rows = [list(map(str.strip, row)) for row in _split(_lines(data), separator, strict=True)]
            except csv.Error:  # A quote is stray, and not the start of a cell of several lines.
                rows = _each_alone(_lines(data), separator)
    decimal = decimal_mark(cell for row in rows for cell in row if is_figure(cell))
    return replace(table, decimal=decimal, point_is_usual=separator != ";"), rows


@contextmanager
def _opening(path: Path, options: Options, most_bytes: int | None = None) -> Iterator[str]:
    """`reading` for a table. It gives the file's suffix."""
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise DataError(f"{path.name} is not a workbook. Leave sheet= out.")
    with reading(path, MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else most_bytes):
        yield suffix


@contextmanager
def reading(path: Path, most_bytes: int | None) -> Iterator[None]:
    """Check a file's size, and say in plain words why the block could not read it."""
    try:
        check_bytes(path.stat().st_size, path.name, most_bytes)
        yield
    except FileNotFoundError:
        beside = [file.name for file in islice(path.parent.glob("*.*"), 1000) if file.suffix in SUFFIXES]
        hint = suggestion(path.name, beside) if beside else "Check the path."
        raise DataError(f"There is no file {path}. {hint}") from None
    except (*_DAMAGE, CalamineError) as error:
        raise _unreadable(path.name, error) from None


def _unreadable(what: str, error: Exception) -> DataError:
    return DataError(f"Cannot read {what}: {str(error).rstrip('.')}. Save or download it again.")


def _parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        check_shape(1, file.metadata.num_columns, path.name)
        check_bytes(8 * file.metadata.num_rows * file.metadata.num_columns, path.name)
        return file.read().to_pandas(date_as_object=False)


def utf8_contents(path: Path, most_bytes: int | None = None) -> bytes:
    """The text of a file that may be compressed, as UTF-8 with no byte-order mark."""
    from charset_normalizer import from_bytes

    # A table is not prose, so no sample of it is judged by its looks: the first encoding that fits is used.
    data = _unpacked(path, most_bytes)
    text = from_bytes(data, steps=1, chunk_size=1, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if text is None:
        raise DataError(f"{path.name} is not Unicode or Windows-1252 text. Save it as CSV UTF-8 or Excel.")
    return text.output()


def unzipped(file: Path | io.BytesIO, what: str, most_bytes: int | None, suffix: str = "") -> bytes:
    """The contents of the one file in a zip archive whose name ends in `suffix`."""
    try:
        with zipfile.ZipFile(file) as archive:
            shown = (m for m in archive.infolist() if not m.is_dir() and Path(m.filename).name[:1] != ".")
            inside = [member for member in shown if member.filename.lower().endswith(suffix)]
            if len(inside) != 1:
                files = f"{suffix} files".strip()
                raise DataError(f"{what} holds {len(inside)} {files}. Unpack it, and name what to read.")
            check_bytes(inside[0].file_size, what, most_bytes)
            return archive.read(inside[0])
    except (*_DAMAGE, RuntimeError) as error:  # The last is for a password, or an unknown compression.
        raise _unreadable(what, error) from None


def _unpacked(path: Path, most_bytes: int | None) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        return unzipped(path, path.name, most_bytes)
    if suffix not in _PACKED:
        return path.read_bytes()
    data = io.BytesIO()
    with _PACKED[suffix](path) as file:
        while block := file.read(_BLOCK_BYTES):
            data.write(block)
            check_bytes(data.tell(), path.name, most_bytes)
    return data.getvalue()


def _delimited(data: bytes, table: Table) -> tuple[Table, int | None]:
    """The cells under the header of a table that has dates. `data` is UTF-8."""
    options, what, lines, quoted = table.options, table.what, _head(data), b'"' in data
    separator = _separator(lines, lambda rows: count_dates(rows, table))
    rows = _each_alone(lines, separator)
    header = find_header(rows, table)
    as_text = key_columns(header, table)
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
    table = replace(table, decimal=decimal, point_is_usual=separator != ";", currencies=header.currencies)
    return table.with_cells(cells), header.date_column


def _separator(lines: list[str], dates_in: Callable[[TextRows], int]) -> str:
    """The one that sets off the most dates, and then the most numbers, and then the most cells."""

    def score(separator: str) -> tuple[int, int, int]:
        rows = _each_alone(lines, separator)
        split = [row for row in rows if len(row) > 1]
        return dates_in(rows), sum(any(map(is_number, row)) for row in split), len(split)

    present = [each for each in _SEPARATORS if any(each in line for line in lines)] or [","]
    return max(present, key=score) if len(present) > 1 else present[0]


def _each_alone(lines: Iterable[str], separator: str) -> list[list[str]]:
    """Each line is split alone, so that a stray quote in a title cannot swallow the table."""
    return [list(map(str.strip, next(_split([line], separator), []))) for line in lines]


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _split(lines: Iterable[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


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
    body: pa.Buffer, separator: str, width: int, as_text: set[int], decimal: str, quoted: bool
) -> pd.DataFrame | None:
    """The cells, typed by Arrow; None if rows with numbers differ in length."""
    from pyarrow import csv as arrow

    def on_uneven(row: arrow.InvalidRow) -> str:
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


def _dated_workbook(path: Path, table: Table) -> tuple[Table, int | None]:
    """The one sheet that has a table of dates."""
    rows, merged = _open_workbook(
        path,
        table.options,
        lambda rows: count_dates(_texts(rows[:HEAD_ROWS]), table) > 1,
        bool(table.schema.roles),
    )
    header = find_header(_texts(rows[:HEAD_ROWS]), table)
    keys = key_columns(header, table)
    # pandas saves a (date, asset) index with each date merged down its rows.
    for (top, left), (bottom, _) in merged:
        if top >= header.first_row and left in keys:
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    cells = pd.DataFrame(rows[header.first_row :], columns=header.labels, dtype=object)
    return replace(
        table, cells=cells.mask(cells == "").infer_objects(), currencies=header.currencies
    ), header.date_column


def _texts(rows: Cells) -> list[list[str]]:
    return [[names.text_of(cell) for cell in row] for row in rows]


def _open_workbook(
    path: Path, options: Options, has_table: Callable[[Cells], bool], typed: bool = False
) -> tuple[Cells, Iterable[tuple[tuple[int, int], tuple[int, int]]]]:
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
    return sheets[title], (opened[title].merged_cell_ranges or ()) if merges else ()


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
