"""The one place where a file is opened. Its suffix gives the format: text, a workbook or parquet."""

import bz2
import csv
import gzip
import io
import lzma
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
from python_calamine import CalamineError

from blresearch.data.reading import limits, names, workbooks
from blresearch.data.reading.dates import is_date
from blresearch.data.reading.file import Options
from blresearch.data.reading.header import (
    HEAD_ROWS,
    Header,
    Rows,
    Sheet,
    count_dates,
    find_header,
    key_columns,
    undated_cells,
)
from blresearch.data.reading.numbers import MISSING, decimal_mark, is_figure, is_number
from blresearch.data.reading.schema import Schema
from blresearch.errors import DataError, suggestion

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


def read_sheet(path: Path, options: Options, schema: Schema) -> Sheet:
    """The cells of a table that has dates, under its header."""
    with _opening(path, options) as suffix:
        if suffix in _PARQUET:
            return Sheet(_parquet(path))
        if suffix in _WORKBOOKS:
            return workbooks.dated_sheet(path, options, schema)
        return _delimited(utf8_contents(path), options, schema, path.name)


def read_undated(path: Path, options: Options, schema: Schema) -> Sheet:
    """The cells of a small table that has a row or a column for each asset, as text under its header."""
    rows, decimal, point_is_usual = read_rows(path, options)
    return Sheet(undated_cells(rows, schema, path.name), None, decimal, point_is_usual)


def read_rows(path: Path, options: Options) -> tuple[Rows, str | None, bool]:
    """Every row of a small table as text, its decimal mark, and whether a point is usual in such a file."""
    with _opening(path, options, limits.MAX_UNDATED_BYTES) as suffix:
        if suffix in _WORKBOOKS:
            rows, separator = workbooks.text_rows(path, options), ""
        elif suffix in _PARQUET:
            frame = _parquet(path)
            frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
            cells, separator = [frame.columns, *frame.astype(object).to_numpy()], ""
            rows = [["" if pd.isna(cell) is True else names.text_of(cell) for cell in row] for row in cells]
        else:
            data = utf8_contents(path, limits.MAX_UNDATED_BYTES)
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
        limit = limits.MAX_WORKBOOK_BYTES if suffix in _WORKBOOKS else most_bytes
        limits.check_bytes(path.stat().st_size, path.name, limit)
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
        limits.check_shape(1, file.metadata.num_columns, path.name)
        limits.check_bytes(8 * file.metadata.num_rows * file.metadata.num_columns, path.name)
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
            limits.check_bytes(inside[0].file_size, path.name, most_bytes)
            return archive.read(inside[0])
    if suffix not in _PACKED:
        return path.read_bytes()
    data = io.BytesIO()
    with _PACKED[suffix](path) as file:
        while block := file.read(_BLOCK_BYTES):
            data.write(block)
            limits.check_bytes(data.tell(), path.name, most_bytes)
    return data.getvalue()


def _delimited(data: bytes, options: Options, schema: Schema, what: str) -> Sheet:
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
    return Sheet(cells, header.date_column, decimal, separator != ";", header.currencies)


def _separator(lines: list[str], dates_in: Callable[[Rows], int]) -> str:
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
