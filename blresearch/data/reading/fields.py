"""Choosing one field, such as the adjusted close, from a table that has several for each asset."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from blresearch.data.reading import names, price_bars
from blresearch.data.reading.columns import value_columns, without_counters
from blresearch.data.reading.roles import (
    PRICES,
    RETURNS,
    Role,
)
from blresearch.data.reading.table import Table, is_numeric
from blresearch.errors import DataError, listing

# Short ones such as LOW, OPEN and NAV are also tickers.
_SURE_FIELDS = {name for name in names.FIELDS if len(name) > 4 or not name.isascii()}
_BAR = "adj[ _.]?close|adjusted|open|high|low|close|volume"
_NUMBERED = re.compile(r"\d[a-z]?\.( |$)")
_JOINED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"(?P<field>{_BAR})[ _.](?P<asset>.+)", rf"(?P<asset>.+?)[ _.](?P<field>{_BAR})")
]


def value_field(table: Table, role: Role, labels: list[Any]) -> Any:
    """Which of `labels` holds the values."""
    what = table.what
    if table.options.column is not None:
        return names.find(
            table.options.column, table.cells.columns.get_level_values(0).union(labels, sort=False), what
        )
    if usual := names.known(labels, role.fields):
        return usual[0]
    if role is PRICES and (crsp := names.known(labels, names.CRSP_PRICES)):
        raise DataError(
            f"{crsp[0]!r} in {what} is CRSP's price, which is not adjusted for splits or dividends. "
            f"Read the file as returns, or insist with column={crsp[0]!r}."
        )
    labels = [label for label in labels if names.plain(label) not in names.ASSETS + names.VAGUE_ASSETS]
    if len(labels) == 1 and not (role.fields and names.plain(labels[0]) in names.FIELDS):
        return labels[0]
    if plainly := names.known(labels, ("value",)):
        return plainly[0]
    hint = " Or read it as prices." if role is RETURNS and names.known(labels, names.PRICES) else ""
    hint = " Or read it as returns." if role is PRICES and names.known(labels, names.RETURNS) else hint
    raise DataError(
        f"Cannot tell which column of {what} holds the {role.name}; those with numbers are "
        f"{listing(labels, most=12) or 'none'}. Name it with column=.{hint}"
    )


def is_bars(labels: pd.Index) -> bool:
    """Whether the columns are fields of one asset, such as open and close, and not assets."""
    if len(labels) > 50:
        return False
    fields = [names.plain(label) for label in labels]
    return not _SURE_FIELDS.isdisjoint(fields) or (len(fields) > 1 and names.FIELDS.issuperset(fields))


def close_by_shape(table: Table, role: Role, labels: list[Any] | None = None, key: Any = None) -> Any:
    """The column to use if the table holds price bars whose headings do not say which; else None."""
    cells, options = table.cells, table.options
    if role is not PRICES or options.column or (options.assets and key is None):
        return None
    if not 2 <= cells.shape[1] <= price_bars.MOST_COLUMNS or cells.columns.has_duplicates:
        return None
    labels = value_columns(table, without_counters(cells)) if labels is None else labels
    named = names.known(labels, names.ADJUSTED + names.CRSP_PRICES)
    if named or names.FIELDS.issuperset(map(names.plain, labels)):
        return None
    if key is not None:
        codes = table.keys(key)[0]
        cells = cells[codes == np.bincount(codes).argmax()]
    cells = cells[labels].sort_index()
    values = np.full(cells.shape, np.nan)
    typed = is_numeric(cells)
    values[:, typed] = table.numbers(cells.iloc[:, typed])[0]
    for at in np.flatnonzero(~typed):
        with suppress(DataError):  # A volume may be written as 1.2M.
            values[:, [at]] = table.numbers(cells.iloc[:, [at]])[0]
    try:
        return price_bars.price_column(values, labels, table.what)
    except price_bars.UnclearBarsError:
        if names.known(labels, names.PRICES):
            return None
        raise


def split_joined_labels(cells: pd.DataFrame) -> pd.DataFrame:
    """Labels such as AAPL.Open and AAPL.Close as two levels."""
    for pattern in _JOINED if cells.columns.nlevels == 1 and cells.shape[1] else ():
        if pattern.fullmatch(str(cells.columns[0])):
            matches = [pattern.fullmatch(str(label)) for label in cells.columns]
            pairs = [(match["field"], match["asset"]) for match in matches if match]
            if len(pairs) == len(matches) and names.known({field for field, _ in pairs}, names.PRICES):
                # Neither "Adj Close" beside "Close" nor "1. open" beside "4. close" names an asset.
                numbered = all(_NUMBERED.match(asset) for _, asset in pairs)
                if names.known(cells.columns, tuple(names.FIELDS)) or numbered:
                    break
                return cells.set_axis(pd.MultiIndex.from_tuples(pairs), axis=1)
    return cells


def one_field(table: Table, cells: pd.DataFrame, role: Role) -> tuple[Any, pd.DataFrame]:
    """The columns of one field under a header of two levels, labelled by asset."""
    if cells.columns.nlevels > 2:
        raise DataError(
            f"The columns of {table.what} have {cells.columns.nlevels} levels. Keep field and asset."
        )
    levels = [cells.columns.get_level_values(n) for n in (0, 1)]
    wanted = {names.plain(table.options.column)} if table.options.column else names.FIELDS
    shares = [np.mean([names.plain(label) in wanted for label in level.unique()]) for level in levels]
    level = int(np.argmax(shares)) if max(shares) else int(levels[1].nunique() < levels[0].nunique())
    fields, assets = levels[level], levels[1 - level]
    if not max(shares) and not table.options.column and assets.is_unique:
        return None, cells.set_axis(assets, axis=1)  # The other level only groups the assets.
    # yfinance adds an empty "Adj Close" for a ticker that failed.
    filled = list(fields[cells.notna().any().to_numpy()].unique())
    field = value_field(table, role, filled)
    cells = cells.iloc[:, fields == field].set_axis(assets[fields == field], axis=1)
    if cells.columns.has_duplicates:  # Trailing separators make empty columns under the last label.
        cells = cells.iloc[:, ~cells.columns.duplicated() | cells.notna().any().to_numpy()]
    return field, cells
