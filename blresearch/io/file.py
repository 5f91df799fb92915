"""`File`: a path, with the answers to whatever its contents leave open, and the limits on its size."""

import os
from collections.abc import Callable, Hashable, Iterable
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import pandas as pd
from pydantic import BeforeValidator, Field, PlainValidator

from blresearch.core.components import FilePath, component
from blresearch.core.components.identity import digest
from blresearch.core.errors import ConfigError, DataError

T = TypeVar("T")
MAX_BYTES = 2_000_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_UNDATED_BYTES = 100_000_000  # A covariance of 2,000 assets, in full precision.
MAX_COLUMNS = 50_000
MAX_CELLS = 100_000_000


class OptionError(DataError):
    """A table could be read in two ways, and the message names the option of `File` that settles it."""


def _names(value: object) -> object:
    if isinstance(value, str | int | float):
        return (str(value),)
    return tuple(str(name) for name in value) if isinstance(value, Iterable) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
"""One name or several."""


@component
class Options:
    """How to read a table. `File` describes each option."""

    _: KW_ONLY
    column: str | None = None
    asset: str | None = None
    assets: Names | None = None
    date: str | None = None
    dayfirst: bool | None = None
    date_format: str | None = None
    timezone: str | None = None
    percent: bool | None = None
    decimal: Literal[".", ","] | None = None
    missing: Names = ()
    header: Annotated[int, Field(ge=1)] | None = None
    sheet: str | None = None


@component
class File(Options):
    """A CSV, parquet or Excel file, or a folder of one file per asset, with the options for reading it.

    It goes wherever a table does. Most files need no option: when a file can be read in two ways, the
    error names the option that settles it.

    Parameters
    ----------
    path : str or path
        The file or folder. Text may be compressed as .gz, .bz2, .xz or .zip.
    column : str, optional
        The column, or the field of a two-row header, that holds the values.
    asset : str, optional
        The column that names the assets, in a long table or in one with dates across the top.
    assets : list of str, optional
        The assets to keep.
    date : str, optional
        The column that holds the dates.
    dayfirst : bool, optional
        Whether 01/02/2024 is the first of February.
    date_format : str, optional
        A `strptime` format, for dates in an unusual spelling.
    timezone : str, optional
        The exchange's zone, such as "Asia/Tokyo", for times that were saved in another.
    percent : bool, optional
        Whether a bare 1.5 means 1.5%. By default it does only under a heading such as "Return (%)".
    decimal : {".", ","}, optional
        The decimal mark, for a file in which every number is like 1,234.
    missing : list, optional
        Further marks for a missing value, such as ["halted", 0].
    header : int, optional
        The row that names the columns, counted from 1.
    sheet : str, optional
        The sheet of a workbook, when several hold tables.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import blresearch as bl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "prices.csv")
    ...     _ = path.write_text("date,SPY\\n01/02/2024,489.2\\n02/02/2024,494.4")
    ...     prices = bl.read_prices(bl.File(path, dayfirst=True))
    >>> prices.index.strftime("%d %B").tolist()
    ['01 February', '02 February']
    """

    path: FilePath


Readable: TypeAlias = str | os.PathLike[str] | File | pd.DataFrame | pd.Series
"""What a user may give as a table."""


def as_table_input(value: object) -> File | pd.DataFrame | pd.Series:
    """A frame or Series as it is; a path, or a dict of `File`'s settings, as a `File`."""
    if isinstance(value, pd.DataFrame | pd.Series | File):
        return value
    if isinstance(value, str | os.PathLike):
        return File(value)  # type: ignore[arg-type]
    if isinstance(value, dict) and "path" in value:
        return File(**value)
    raise ConfigError(
        f'expected a DataFrame, a path or {{ path = "...", ... }}, not a {type(value).__name__}.'
    )


def version_of(table: object) -> Hashable:
    """A value that changes when a frame or a `File` does. It is empty for a file that is not there."""
    if isinstance(table, pd.DataFrame) and (table.dtypes == "f8").all():  # pandas hashes column by column.
        return digest(pd.Series(0, table.index)), tuple(table.columns), digest(table.to_numpy())
    if not isinstance(table, File):
        return digest(table)
    path = table.path
    files = sorted(path.iterdir()) if path.is_dir() else [path] if path.exists() else []
    return tuple((file.stat().st_mtime_ns, file.stat().st_size) for file in files)


def kept_until_changed(owner: object, tables: Iterable[object], read: Callable[[], T]) -> T:
    """`read()`, kept on a component until one of the files among its `tables` changes.

    What is kept travels with the component to workers, which may not have the files.
    """
    versions = [version_of(table) for table in tables if isinstance(table, File)]
    kept = vars(owner).get("_kept")
    if kept is None or (all(versions) and kept[0] != versions):
        kept = vars(owner)["_kept"] = (versions, read())
    return kept[1]


TableInput = Annotated[Any, PlainValidator(as_table_input)]
"""A frame, a path or a `File`."""


def check_bytes(size: int, what: str, limit: int | None = None) -> None:
    """Refuse a file that is too large on disk or once unpacked."""
    limit = limit or MAX_BYTES
    if size > limit:
        raise DataError(
            f"There are more than {limit / 1e6:,.0f} MB in {what}, which is the limit. "
            "Check that it is the right file, or save only the part that the study needs, as parquet."
        )


def check_shape(rows: int, columns: int, what: str) -> None:
    """Refuse a table of date by asset that is too large."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise DataError(
            f"There are {columns:,} columns by {rows:,} dates in {what}; the limit is {MAX_COLUMNS:,} "
            f"columns and {MAX_CELLS:,} cells. Keep fewer assets or dates, or use coarser bars."
        )
