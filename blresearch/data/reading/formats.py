"""The one place where a file is opened. Its suffix gives the format: text, a workbook or parquet."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from blresearch.data.reading import delimited, limits, names, workbooks
from blresearch.data.reading.file import Options
from blresearch.data.reading.sheet import Sheet
from blresearch.data.reading.text import PACKED, utf8_contents
from blresearch.errors import DataError, suggestion

_PARQUET = (".parquet", ".pq")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".txt", ".zip", *_PARQUET, *_WORKBOOKS, *PACKED)
_DAMAGE = (OSError, EOFError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


def read_sheet(path: Path, options: Options) -> Sheet:
    """The cells of a table that has dates, under its header."""
    with _opening(path, options) as suffix:
        if suffix in _PARQUET:
            return Sheet(_parquet(path))
        if suffix in _WORKBOOKS:
            return workbooks.dated_sheet(path, options)
        return delimited.dated_sheet(utf8_contents(path), options, path.name)


def read_rows(path: Path, options: Options) -> tuple[list[list[str]], bool]:
    """Every row of a small table as text, and whether a point is the usual decimal mark in such a file."""
    with _opening(path, options, limits.MAX_UNDATED_BYTES) as suffix:
        if suffix in _WORKBOOKS:
            return workbooks.text_rows(path, options), True
        if suffix not in _PARQUET:
            return delimited.text_rows(utf8_contents(path, limits.MAX_UNDATED_BYTES))
        frame = _parquet(path)
        frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
        rows = [frame.columns, *frame.astype(object).to_numpy()]
        return [["" if pd.isna(cell) is True else names.text_of(cell) for cell in row] for row in rows], True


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
