"""Prices, returns, rates and other numbers by date and asset, and covariance matrices, from any table."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import ConfigError, DataError
from blresearch.io import names, units
from blresearch.io.file import File, OptionError, Readable
from blresearch.io.formats import read_rows
from blresearch.io.header import HEAD_ROWS
from blresearch.io.layouts import Wide, join_parts, wide
from blresearch.io.numbers import is_figure
from blresearch.io.reader import read
from blresearch.io.table import PRICES, RATES, RETURNS, Schema, Table

_MOST_ROUNDING = 0.005  # A previous close may differ by this share from the close of the row before.


def load(source: object, schema: Schema) -> Wide:
    """A table as decimals by date and asset, with no check of their size."""
    if isinstance(source, Wide):
        return source
    try:
        return _with_companions(read(source, schema))
    except OptionError as error:
        if not isinstance(source, pd.DataFrame | pd.Series):
            raise
        remedy = "Such options are for files. Lay a frame out in pandas, as numbers by date and asset."
        if schema.kind in ("prices", "returns"):
            remedy = f"For a frame, bl.read_{schema.kind} takes these options, and Market takes assets=."
        raise error.advising(f" {remedy}") from None


def _with_companions(table: Table) -> Wide:
    """`wide`, with what the columns beside prices or returns say about them."""
    if table.parts:
        return join_parts(table, _with_companions)
    found, labels = wide(table), table.cells.columns
    if found.heading is None or table.schema.kind not in ("prices", "returns"):
        return found
    fields = {label for level in range(labels.nlevels) for label in labels.unique(level)}
    unadjusted = not table.options.column and not names.known([found.heading], names.ADJUSTED)
    if table.schema.kind == "prices" and unadjusted:
        for label in names.known(fields, names.PREVIOUS_CLOSES)[:1]:
            _check_previous_close(found, label, wide(table.using(column=label)).frame)
    named = names.known(fields, names.DELISTING_RETURNS)
    # In CRSP's newer format, DlyRet and MthRet already include them.
    if not named or names.known([found.heading], ("dlyret", "mthret", *names.DELISTING_RETURNS)):
        return found
    last, frame = wide(read(table, RETURNS).using(column=named[0])).frame, found.frame
    if last.shape != frame.shape:
        raise DataError(f"Cannot tell whose {named[0]!r} {table.what} holds. Add a column of assets.")
    # A merge on the asset alone copies its delisting return to every row. It belongs on the last.
    copied = last == last.bfill().shift(-1)
    # If the table was cut after that merge, assets that delist later all seem to end on its last date.
    ending = (last.notna() & ~copied & copied.shift(fill_value=False)).sum(axis=1).to_numpy()
    if ending[-1] > max(2 * ending[:-1].max(initial=0), 1):
        raise DataError(
            f"In {table.what}, {ending[-1]} assets repeat their {named[0]!r} up to the last date, so they "
            "may delist later. Keep it only on the row on which each delists, if the table has that row."
        )
    last = last.mask(copied).set_axis(frame.columns, axis=1)
    # A return that equals the delisting return was filled in from it, and must not count twice.
    return found._replace(frame=frame.mask(frame == last), delistings=last)


def _check_previous_close(closes: Wide, label: Hashable, previous: pd.DataFrame) -> None:
    """An exchange adjusts the previous close for a split or a dividend, so a difference reveals one."""
    before = closes.frame.ffill().shift()
    previous = previous.set_axis(before.columns, axis=1) if previous.shape == before.shape else before
    if (wrong := (((previous / before - 1).abs() > _MOST_ROUNDING) & (previous > 0)).to_numpy()).any():
        raise OptionError(
            f"In {closes.what}, {label!r} is {units.first_cell(previous, wrong)}, which is not the close "
            f"before it, so {closes.heading!r} is not adjusted for splits or dividends. Give adjusted "
            f"prices, or {closes.heading} / {label} - 1 as returns; or insist with "
            f"column={closes.heading!r}."
        )


def load_table(value: object, what: str) -> pd.DataFrame:
    """A frame, a path or a `File` as finite floats or NaN, by date and column. `what` names it in errors."""
    frame, what, *_ = load(value, Schema(what.removeprefix("the ")))
    units.extremes(frame, what)
    return frame


def _read(source: Readable, schema: Schema, options: Mapping[str, object]) -> Wide:
    """`load`, with a frame that the caller may change."""
    found = load(read(source, schema, **options), schema)
    frame, values = found.frame, found.frame.to_numpy()
    if not isinstance(source, pd.DataFrame | pd.Series):
        with suppress(ValueError):  # The memory may be Arrow's.
            values.flags.writeable = True  # pandas lends it read-only, but nothing else refers to it.
            return found._replace(frame=pd.DataFrame(values, frame.index, frame.columns, copy=False))
    return found._replace(frame=frame.copy())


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
    frame, what, stated, *_ = _read(source, PRICES, options)
    units.check_prices(frame, what, guess=not stated)
    return frame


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
    frame, what, stated, *_ = found = _read(source, RETURNS, options)
    if (last := found.delistings) is not None:
        frame = frame.mask(last.notna(), frame.fillna(0) * (1 + last) + last)
    days = np.diff(frame.index.to_numpy()) / np.timedelta64(1, "D")
    units.check_returns(frame, what, min(252, 365.25 / np.median(days)) if len(days) else 1, guess=not stated)
    return frame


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
    frame, what, stated, *_ = _read(source, RATES, options)
    units.extremes(frame, what)
    if not stated:
        units.check_rates(frame.to_numpy().ravel("F"), what)
    return frame


def read_matrix(file: File) -> pd.DataFrame:
    """A symmetric matrix under a header of assets. One triangle is enough, and so is no column of names."""
    what = file.path.name
    if file != File(file.path, sheet=file.sheet, decimal=file.decimal):
        raise ConfigError(f"Only sheet and decimal are of use in reading {what}. Leave other options out.")
    table, rows = read_rows(file.path, Table(Schema("matrix"), file, what))
    labels, body = _square([row for row in rows if any(row)], what)
    size = len(labels)
    for label, row in zip(labels, body, strict=True):
        if any(row[size:]):
            raise DataError(f"The row of {label!r} in {what} has more cells than the header. Check it.")
    cells = pd.Series([cell for row in body for cell in [*row, *[""] * size][:size]], dtype="str")
    values = table.parse(cells).values
    for at in np.flatnonzero(~np.isfinite(values) & (cells.str.strip("-–—") != ""))[:1]:
        raise DataError(f"{cells[at]!r} in {what}, for {labels[at // size]!r}, is not a number. Correct it.")
    matrix = values.reshape(size, size)
    return pd.DataFrame(np.where(np.isnan(matrix), matrix.T, matrix), labels, labels)


def _square(rows: list[Sequence[str]], what: str) -> tuple[list[str], list[Sequence[str]]]:
    """The names in the header, and the cells of each one's row."""
    margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows), default=0)
    for top, header in enumerate(rows[:HEAD_ROWS]):
        filled = [cell for cell in header if cell]
        for labels in (filled, filled[1:]):
            body = [row[margin:] for row in rows[top + 1 : top + 1 + len(labels)]]
            if not labels or len(body) < len(labels):
                continue
            by_name = dict(zip(names.respell([row[0] for row in body], labels), body, strict=True))
            if sorted(by_name) == sorted(labels):
                return labels, [by_name[label][1:] for label in labels]
            numbered = len(filled) > 1 and any(map(is_figure, filled))
            if labels is filled and not numbered and all(is_figure(row[0]) for row in body):
                return labels, body
    raise DataError(
        f"Found no square matrix in {what}. It needs a header that names each asset once, and below "
        "it a row for each that starts with the same name."
    )
