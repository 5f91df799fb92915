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
from blresearch.io.file import (
    MAX_UNDATED_BYTES,
    MAX_WORKBOOK_BYTES,
    Options,
    check_bytes,
    check_shape,
)
from blresearch.io.header import (
    HEAD_ROWS,
    Header,
    RawTable,
    TextRows,
    count_dates,
    find_header,
    key_columns,
    undated_cells,
)
from blresearch.io.numbers import MISSING, UNCALCULATED, decimal_mark, is_figure, is_number
from blresearch.io.table import Schema

_PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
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


def read_sheet(path: Path, options: Options, schema: Schema) -> RawTable:
    """The cells of a table that has dates, under its header."""
    with _opening(path, options) as suffix:
        if suffix in _PARQUET:
            return RawTable(_parquet(path))
        if suffix in _WORKBOOKS:
            return _dated_workbook(path, options, schema)
        return _delimited(utf8_contents(path), options, schema, path.name)


def read_undated(path: Path, options: Options, schema: Schema) -> RawTable:
    """The cells of a small table that has a row or a column for each asset, as text under its header."""
    rows, decimal, point_is_usual = read_rows(path, options)
    return RawTable(undated_cells(rows, schema, path.name), None, decimal, point_is_usual)


def read_rows(path: Path, options: Options) -> tuple[TextRows, str | None, bool]:
    """Every row of a small table as text, its decimal mark, and whether a point is usual in such a file."""
    with _opening(path, options, MAX_UNDATED_BYTES) as suffix:
        if suffix in _WORKBOOKS:
            rows, separator = _texts(_open_workbook(path, options, bool)[0]), ""
        elif suffix in _PARQUET:
            frame = _parquet(path)
            frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
            cells, separator = [frame.columns, *frame.astype(object).to_numpy()], ""
            rows = [["" if pd.isna(cell) is True else names.text_of(cell) for cell in row] for row in cells]
        else:
            data = utf8_contents(path, MAX_UNDATED_BYTES)
            separator = _separator(
                _head(data), lambda rows: sum(len(row) > 1 and any(map(is_date, row)) for row in rows)
            )
            try:
                whole = csv.reader(_lines(data), delimiter=separator, skipinitialspace=True, strict=True)
                rows = [list(map(str.strip, row)) for row in whole]
            except csv.Error:  # A quote is stray, and not the start of a cell of several lines.
                rows = _each_alone(_lines(data), separator)
    return rows, decimal_mark(cell for row in rows for cell in row if is_figure(cell)), separator != ";"


@contextmanager
def _opening(path: Path, options: Options, most_bytes: int | None = None) -> Iterator[str]:
    """Check a file's size, give its suffix, and say in plain words why it could not be read."""
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise DataError(f"{path.name} is not a workbook. Leave sheet= out.")
    try:
        limit = MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else most_bytes
        check_bytes(path.stat().st_size, path.name, limit)
        yield suffix
    except FileNotFoundError:
        beside = [file.name for file in islice(path.parent.glob("*.*"), 1000) if file.suffix in SUFFIXES]
        hint = suggestion(path.name, beside) if beside else "Check the path."
        raise DataError(f"There is no file {path}. {hint}") from None
    except (*_DAMAGE, CalamineError) as error:
        cause = str(error).rstrip(".")
        raise DataError(f"Cannot read {path.name}: {cause}. Save or download it again.") from None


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
    text = from_bytes(
        _unpacked(path, most_bytes),
        steps=1,
        chunk_size=1,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise DataError(f"{path.name} is not Unicode or Windows-1252 text. Save it as CSV UTF-8 or Excel.")
    return text.output()


def _unpacked(path: Path, most_bytes: int | None) -> bytes:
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
            check_bytes(inside[0].file_size, path.name, most_bytes)
            return archive.read(inside[0])
    if suffix not in _PACKED:
        return path.read_bytes()
    data = io.BytesIO()
    with _PACKED[suffix](path) as file:
        while block := file.read(_BLOCK_BYTES):
            data.write(block)
            check_bytes(data.tell(), path.name, most_bytes)
    return data.getvalue()


def _delimited(data: bytes, options: Options, schema: Schema, what: str) -> RawTable:
    """The cells under the header of a table that has dates. `data` is UTF-8."""
    lines, quoted = _head(data), b'"' in data
    separator = _separator(lines, lambda rows: count_dates(rows, options, schema))
    rows = _each_alone(lines, separator)
    header = find_header(rows, options, schema, what)
    as_text = key_columns(header, options, schema)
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
    return RawTable(cells, header.date_column, decimal, separator != ";", header.currencies)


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


def _split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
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


def _dated_workbook(path: Path, options: Options, schema: Schema) -> RawTable:
    """The one sheet that has a table of dates."""
    rows, merged = _open_workbook(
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
    return RawTable(cells.mask(cells == "").infer_objects(), header.date_column, currencies=header.currencies)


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
