"""Any table, be it a frame, a path or a `File`, as floats by date and column."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from blresearch.data.reading import layout, limits, names, units
from blresearch.data.reading.dates import UndatedError, is_date
from blresearch.data.reading.file import File, Options, as_table_input
from blresearch.data.reading.formats import SUFFIXES, read_rows, read_sheet
from blresearch.data.reading.schema import Schema
from blresearch.data.reading.sheet import Sheet
from blresearch.data.reading.table import Table, dated_table, flat_columns, holds_dates
from blresearch.errors import ConfigError, DataError, listing

Readable: TypeAlias = str | os.PathLike[str] | File | pd.DataFrame | pd.Series


class Folder(NamedTuple):
    """The tables of a folder of one file per asset."""

    tables: list[Table]
    options: Options
    what: str

    def using(self, **options: Any) -> "Folder":
        """The same tables under other options."""
        return self._replace(tables=[table.using(**options) for table in self.tables])


@dataclass(frozen=True, eq=False)
class Loaded:
    """Decimals by date and asset. It unpacks as `frame, what, unit_stated`."""

    frame: pd.DataFrame
    what: str
    """The file's name, or what a frame was given as."""
    unit_stated: bool
    delistings: pd.DataFrame | None = None
    """The table's own delisting returns, such as CRSP's DLRET, laid out as `frame` and not part of it."""

    def __iter__(self) -> Iterator[Any]:
        return iter((self.frame, self.what, self.unit_stated))

    def _replace(self, **changes: Any) -> "Loaded":
        return replace(self, **changes)


def checked_input(value: Any, what: str) -> Any:
    """A frame, a Series or a `File`."""
    try:
        return as_table_input(value)
    except ConfigError as error:
        raise ConfigError(f"For {what}, {error}") from None


def _frame_sheet(value: pd.DataFrame | pd.Series) -> Sheet:
    if isinstance(value, pd.Series):
        value = value.to_frame("value" if value.name is None else str(value.name))
    return Sheet(value)


def _stem(path: Path) -> str:
    """The name without its suffixes. BRK.B.csv.gz is BRK.B."""
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name


def open_table(value: Any, what: str, options: Options | None = None) -> Table | Folder:
    """Read a table's cells and dates, once, for any number of its columns."""
    if isinstance(value, Table | Folder):
        return value
    value = checked_input(value, what)
    if not isinstance(value, File):
        return dated_table(_frame_sheet(value), options or Options(), what)
    path, options = value.path, Options(**{each.name: getattr(value, each.name) for each in fields(Options)})
    if not path.is_dir():
        return dated_table(read_sheet(path, options), options, path.name, _stem(path))
    files = sorted(f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and f.name[0] not in ".~")
    if not files:
        raise DataError(f"The folder {path} has no CSV, parquet or Excel files. Check the path.")
    if options.assets:
        files = [files[at] for at in layout.chosen(pd.Index(map(_stem, files)), options.assets, path.name)]
    limits.check_shape(1, len(files), path.name)
    limits.check_bytes(sum(file.stat().st_size for file in files), path.name)
    tables = [dated_table(read_sheet(file, options), options, file.name, _stem(file)) for file in files]
    return Folder([table.using(assets=None) for table in tables], options, path.name)


def load(value: Any, what: str, role: layout.Role = layout.VALUES) -> Loaded:
    """A table read for a role, with no check of its values."""
    if isinstance(value, Loaded):
        return value
    table = open_table(value, what)
    if isinstance(table, Table):
        frame, stated = layout.widen(table, role)
        loaded = Loaded(frame, table.what, stated)
        return _with_delistings(loaded, table) if role in (layout.PRICES, layout.RETURNS) else loaded
    columns, delistings, stated = {}, {}, True
    for each in table.tables:
        frame, _, told = loaded = load(each, what, role)
        if loaded.delistings is not None:
            delistings[each.stem] = loaded.delistings.iloc[:, 0]
        if frame.shape[1] > 1 or each.stem in columns:
            raise DataError(
                f"A folder needs one file and one column for each asset, but {each.what} adds "
                f"{listing(frame.columns)}. Name the column with column=, or move the file."
            )
        columns[each.stem], stated = frame.iloc[:, 0], stated and told
    dates = pd.DatetimeIndex(np.unique(np.concatenate([column.index for column in columns.values()])))
    limits.check_shape(len(dates), len(columns), table.what)
    frame = pd.DataFrame(columns, dates).rename_axis(index="date", columns="asset")
    last = pd.DataFrame(delistings, dates).reindex_like(frame) if delistings else None
    return Loaded(frame, table.what, stated, last)


def _with_delistings(loaded: Loaded, table: Table) -> Loaded:
    """Prices or returns with the delisting returns that stand in a column beside them."""
    labels, frame = table.cells.columns, loaded.frame
    if labels.nlevels > 1 or not (named := names.known(labels, names.DELISTING_RETURNS)):
        return loaded
    # In CRSP's newer format, DlyRet and MthRet already include them.
    used = [table.options.column] if table.options.column else names.known(labels, names.RETURNS)[:1]
    if names.known(used, ("dlyret", "mthret", *names.DELISTING_RETURNS)):
        return loaded
    last = layout.widen(table.using(column=named[0]), layout.RETURNS)[0]
    if last.shape != frame.shape:
        raise DataError(f"Cannot tell whose {named[0]!r} {table.what} holds. Add a column of assets.")
    # A merge on the asset alone copies its delisting return to every row. It belongs on the last.
    last = last.mask(last == last.bfill().shift(-1)).set_axis(frame.columns, axis=1)
    # A return that equals the delisting return was filled in from it, and must not count twice.
    return loaded._replace(frame=frame.mask(frame == last), delistings=last)


def load_table(value: Any, what: str) -> pd.DataFrame:
    """A frame, a path or a `File` as finite floats or NaN, by date and column. `what` names it in errors."""
    frame, what, _ = load(value, what)
    units.extremes(frame, what)
    return frame


def _read(source: Readable, role: layout.Role, options: dict[str, Any]) -> Loaded:
    what = f"the {role.name}"
    source = checked_input(source, what)
    if isinstance(source, File):
        return load(
            File(**{each.name: getattr(source, each.name) for each in fields(File)} | options), what, role
        )
    loaded = load(open_table(source, what, Options(**options)), what, role)
    return loaded._replace(frame=loaded.frame.copy())


def read_prices(source: Readable, **options: Any) -> pd.DataFrame:
    """Read prices from a file, a folder or a frame, however they are laid out.

    Of price bars it takes the adjusted close, or else the close. Values that cannot be prices are refused.

    Parameters
    ----------
    source : str, path, File, DataFrame or Series
        A wide or long table, price bars, or a folder of one file per asset.
    **options
        Those of `File`, such as `column` or `dayfirst`. An error names the one that it needs.

    Returns
    -------
    DataFrame
        Prices by date and asset, oldest first, with NaN where there is none.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> long = pd.DataFrame({"date": "2024-01-31", "ticker": ["SPY", "TLT"], "close": [482.9, 96.7]})
    >>> bl.read_prices(long).iloc[0].to_dict()
    {'SPY': 482.9, 'TLT': 96.7}
    """
    frame, what, stated = _read(source, layout.PRICES, options)
    units.check_prices(frame, what, guess=not stated)
    return _writable(frame)


def read_returns(source: Readable, **options: Any) -> pd.DataFrame:
    """Read simple returns from a file, a folder or a frame, however they are laid out.

    A % or bp in a cell or a heading is the unit. Bare numbers that look like percent or like prices are
    refused. A column of delisting returns, such as CRSP's DLRET, is compounded into the returns.

    Parameters
    ----------
    source : str, path, File, DataFrame or Series
        A wide or long table, or a folder of one file per asset.
    **options
        Those of `File`, such as `column` or `percent`. An error names the one that it needs.

    Returns
    -------
    DataFrame
        Returns per bar in decimals, by date and asset, oldest first.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> table = pd.DataFrame({"month": ["2024-01", "2024-02"], "Fund (%)": [1.5, -0.25]})
    >>> bl.read_returns(table)["Fund"].tolist()
    [0.015, -0.0025]
    """
    frame, what, stated = loaded = _read(source, layout.RETURNS, options)
    if (last := loaded.delistings) is not None:
        frame = frame.mask(last.notna(), frame.fillna(0) * (1 + last) + last)
    days = np.diff(frame.index.to_numpy()) / np.timedelta64(1, "D")
    units.check_returns(frame, what, min(252, 365.25 / np.median(days)) if len(days) else 1, guess=not stated)
    return _writable(frame)


def read_rates(source: Readable, **options: Any) -> pd.DataFrame:
    """Read annual interest rates from a file or a frame.

    A % or bp in a cell or a heading is the unit, and files of FRED's usual series are known to be in
    percent. Other rates above 0.2 are refused until `percent` says which they are.

    Parameters
    ----------
    source : str, path, File, DataFrame or Series
        A table with a column of dates and a column for each series.
    **options
        Those of `File`, such as `column` or `percent`. An error names the one that it needs.

    Returns
    -------
    DataFrame
        Annual rates in decimals, by date and series, oldest first.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> table = pd.DataFrame({"date": ["2024-01-31", "2024-02-29"], "bill": [5.25, 5.5]})
    >>> bl.read_rates(table, percent=True)["bill"].tolist()
    [0.0525, 0.055]
    """
    frame, what, stated = _read(source, layout.RATES, options)
    units.extremes(frame, what)
    if not stated:
        units.check_rates(frame.to_numpy().ravel("F"), what)
    return _writable(frame)


def _writable(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas lends a frame's array read-only. Nothing else refers to this one, so the caller may have it."""
    values = frame.to_numpy()
    try:
        values.flags.writeable = True
    except ValueError:  # The memory is Arrow's.
        return frame.copy()
    return pd.DataFrame(values, frame.index, frame.columns, copy=False)


def read(source: Any, schema: Schema) -> Table:
    """The cells of a frame, a file or a folder, under their headings and indexed by day."""
    try:
        table = open_table(source, f"the {schema.name}")
    except UndatedError:
        if schema.dates == "required":
            raise
        table = undated(checked_input(source, schema.name), f"the {schema.name}", schema.assets)
    if isinstance(table, Folder):
        table = Table(pd.DataFrame(), table.options, table.what, parts=tuple(table.tables))
    return replace(table, schema=schema)


def wide(table: Table) -> Loaded:
    """A table's values as decimals by date and asset."""
    whole = Folder(list(table.parts), table.options, table.what) if table.parts else table
    return load(whole, table.what, layout.Role(table.schema.name, table.schema.values))


def numeric_columns(table: Table) -> list[Any]:
    """The labels of the columns that hold numbers or nothing."""
    return layout.value_columns(table, table.cells)


def value_column(table: Table) -> Any:
    """The label of the column that holds the values."""
    role = layout.Role(table.schema.name, table.schema.values)
    return layout.value_field(table, role, numeric_columns(table))


def undated(source: Any, what: str, assets: Any) -> Table:
    """A row for each asset, as a table whose one date is before all others."""
    options = Options()
    if isinstance(source, File):
        rows = [row for row in read_rows(source.path, source)[0] if any(row)]
        widest = max(map(len, rows), default=0)
        top = next((at for at, row in enumerate(rows) if any(row[1:])), 0)
        rows = [[*row, *[""] * (widest - len(row))] for row in rows[top:]]
        if widest == 2 and rows[0][0] in assets:
            rows.insert(0, ["asset", "value"])
        options, what = source, source.path.name
        source = pd.DataFrame(rows[1:], columns=rows[0] if rows else None)
    cells = flat_columns(pd.DataFrame(source)).rename(columns=lambda label: label or "asset")
    if cells.shape[1] < 2 or cells.empty or any(is_date(str(label)) for label in cells.columns):
        raise DataError(f"{what} needs a column of assets and a column of values, and may have one of dates.")
    if any(holds_dates(column) for _, column in cells.items()):
        raise DataError(
            f"Cannot tell what the dates in {what} mean. Name their column with date=, or drop it."
        )
    return Table(
        cells.set_axis(pd.DatetimeIndex([pd.Timestamp("1000-01-01").as_unit("us")] * len(cells))),
        options,
        what,
    )
