"""Wide tables, long tables and price bars, all turned into date by asset."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array
from blresearch.data.reading import names, price_bars
from blresearch.data.reading.dates import to_days
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.numbers import is_number, parse_numbers
from blresearch.data.reading.table import Table, holds_dates, is_numeric, sample
from blresearch.errors import DataError, listing, suggestion
from blresearch.units import BASIS_POINTS, PERCENT, split_heading


class Role(NamedTuple):
    """What a table is read for."""

    name: str
    fields: tuple[str, ...] = ()
    """The usual names of the column that holds such values, best first."""
    marks: tuple[str, ...] = ()
    """Text that vendors write for a missing value of this kind."""
    codes: tuple[float, ...] = ()
    """Numbers that they write for one."""


VALUES = Role("values")
PRICES = Role("prices", names.PRICES, codes=(-99.99, -999))
RETURNS = Role("returns", names.RETURNS, tuple("ABCDEPST"), (-99.99, -999, -99, -88, -77, -66, -55, -44))
CAPS = Role("caps", names.CAPS, codes=(-99.99, -999))
RATES = Role("rates", ("rate", "yield", "rf", *names.PRICES))
_OF_ASSETS = (PRICES, RETURNS, CAPS)
_LEVELS = (PRICES, CAPS)

# Short ones such as LOW, OPEN and NAV are also tickers.
_SURE_FIELDS = {name for name in names.FIELDS if len(name) > 4 or not name.isascii()}
_BAR = "adj[ _.]?close|adjusted|open|high|low|close|volume"
_JOINED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"(?P<field>{_BAR})[ _.](?P<asset>.+)", rf"(?P<asset>.+?)[ _.](?P<field>{_BAR})")
]
# A column of these is meant as numbers, so a cell that cannot be read is an error and not a note.
_AMOUNT = re.compile(r"[#\d]|\D{1,4}\d[\d.,' ]*[.,]\d+$")
# The Federal Reserve's series and Yahoo's yield indexes, all quoted in percent a year.
_PERCENT_SERIES = re.compile(r"[dw]?tb\d+(wk|ms|yr)?|d?gs\d+(mo)?|dff|effr|fedfunds|sofr|irx|fvx|tnx")


def widen(table: Table, role: Role) -> tuple[pd.DataFrame, bool]:
    """The table as decimals by date and asset, and whether it or its options stated the unit."""
    cells = _split_joined_labels(table.cells) if role is PRICES else table.cells
    key = None if cells.columns.nlevels > 1 else asset_column(table)
    if key is not None and role in _OF_ASSETS and _is_an_asset(table, key):
        key = None
    field = alone = None
    if cells.columns.nlevels > 1:
        field, cells = _one_field(table, cells, role)
    elif key is not None:
        candidates = value_columns(table, cells.drop(columns=key))
        field = _close_by_shape(table, role, candidates, key) or value_field(table, role, candidates)
        cells = table.column(field).to_frame()
    elif (field := _close_by_shape(table, role)) is not None:
        alone, cells = table.stem, table.column(field).to_frame()
    elif table.options.column or (role.fields and _is_bars(cells.columns)):
        field = value_field(table, role, value_columns(table, cells))
        alone = table.stem if table.stem and _is_bars(cells.columns) else None
        cells = table.column(field).to_frame()
    else:
        cells = _asset_columns(table)
        flags = np.array([dtype.kind == "b" for dtype in cells.dtypes])
        if role in _OF_ASSETS and flags.any() and not flags.all():
            cells = cells.iloc[:, ~flags]
    assets = pd.Index([alone]) if alone else cells.columns
    assets = assets if role in _LEVELS else _without_units(assets)
    if key is None and table.options.assets:
        kept = chosen(assets, table.options.assets, table.what)
        cells, assets = cells.iloc[:, kept], assets[kept]
    if table.cells.columns.nlevels > 1 and split_heading(field).divisor:
        cells = cells.set_axis([field] * cells.shape[1], axis=1)
    values, stated = decimals(table, cells, role)
    if names.plain(field) in names.CRSP_PRICES:
        # CRSP marks a bid-ask midpoint by a minus, and no price by 0.
        values = np.where(values == 0, np.nan, np.abs(values))
    if key is None:
        return _by_day(values, cells.index, assets, table.what), stated
    frame = pivot(values[:, 0], cells.index, *table.keys(key), table.what)
    if table.options.assets:
        frame = frame.iloc[:, chosen(frame.columns, table.options.assets, table.what)]
    return frame, stated


def chosen(labels: pd.Index, wanted: Any, what: str) -> list[int]:
    """The positions of the `wanted` assets."""
    positions: dict[str, list[int]] = {}
    for at, label in enumerate(labels):
        positions.setdefault(str(label), []).append(at)
    spelt = names.respell(wanted, positions)
    if unknown := [name for name in spelt if name not in positions]:
        raise DataError(f"No assets {listing(unknown)} in {what}. {suggestion(unknown[0], positions)}")
    return [at for name in dict.fromkeys(spelt) for at in positions[name]]


def decimals(table: Table, cells: pd.DataFrame, role: Role) -> tuple[Array, bool]:
    """Some of a table's cells as decimals, and whether their unit was stated.

    A cell's own % or bp comes first, then the unit in its heading, then the option `percent`.
    """
    check_shape(len(cells), cells.shape[1], table.what)
    divisors = _divisors(table, cells.columns, role)
    values, signed = table.numbers(cells, role.marks, divisors)
    if role is PRICES and (table.options.percent or signed.any()):
        raise DataError(
            f"The values in {table.what} are in percent, so they are not prices. Read them as returns."
        )
    if table.stem and role.codes and np.fmin.reduce(values, axis=None) <= max(role.codes):
        # In percent, -55 is a return that can happen, and in basis points so is -999.
        coded = np.where(divisors > 1, np.isin(values, role.codes[:2]), np.isin(values, role.codes))
        values = np.where(coded & (divisors != BASIS_POINTS), np.nan, values)
    if (scaled := (divisors > 1) & ~signed).any():
        values = values / np.where(scaled, divisors, 1)
    return values, bool((signed | ~np.isnan(divisors)).all())


def _divisors(table: Table, labels: pd.Index, role: Role) -> Array:
    """What turns each column's bare numbers into decimals; NaN where nothing states a unit."""
    percent = table.options.percent
    if percent is None and role is RATES and table.stem:
        percent = all(_PERCENT_SERIES.fullmatch(names.plain(label)) for label in labels) or None
    divisors = np.full(len(labels), {None: np.nan, True: PERCENT, False: 1.0}[percent])
    for at, label in enumerate(labels if role not in _LEVELS else ()):
        divisor = split_heading(label).divisor
        if divisor == BASIS_POINTS or (divisor and percent is None):
            divisors[at] = divisor
    return divisors


def _without_units(labels: pd.Index) -> pd.Index:
    """The assets that headings such as "SPY (%)" name."""
    headings = list(map(split_heading, labels))
    if not any(heading.divisor for heading in headings):
        return labels
    return pd.Index([heading.name or label for heading, label in zip(headings, labels, strict=True)])


def asset_column(table: Table) -> Any:
    """The column that names the assets of a long table; None if the table is wide."""
    cells, what = table.cells, table.what
    if table.options.asset is not None:
        return names.find(table.options.asset, cells.columns, what)
    repeats = cells.index.has_duplicates
    usual = names.known(cells.columns, names.ASSETS) or names.known(
        cells.columns, names.VAGUE_ASSETS * repeats
    )
    found = [label for label in usual if _holds_names(table.column(label), repeats, label)]
    if not found and repeats:
        numeric = set(value_columns(table, cells))
        found = [
            label for label in cells.columns if label not in numeric and not holds_dates(table.column(label))
        ]
    if len(found) > 1:
        codes = [table.keys(label, blank_ok=True)[0] for label in found]
        if not all(np.array_equal(codes[0], other) for other in codes[1:]):
            raise DataError(
                f"{listing(found)} in {what} could each name the assets, and they group the rows "
                f"differently. Choose the one that never changes for an asset, with asset=."
            )
    return found[0] if found else None


def _is_an_asset(table: Table, key: Any) -> bool:
    """Whether a column such as Stock holds an asset's whole-numbered values, beside other assets'."""
    cells = table.cells
    return (
        table.options.asset is None
        and table.options.column is None
        and cells.index.is_unique
        and names.plain(key) in ("asset", "stock", "ric", "tic")
        and all(map(is_number, sample(table.column(key))))
        and not names.known(cells.columns, (*names.FIELDS, "value"))
    )


def _holds_names(column: pd.Series, repeats: bool, label: Any) -> bool:
    """False for the prices of an asset that happens to be called STOCK or RIC."""
    cells = sample(column)
    if not cells or not all(map(is_number, cells)):
        return bool(cells)
    is_identifier = repeats or len(set(cells)) == 1 or names.plain(label) in ("asset", "permno", "gvkey")
    return is_identifier and all(cell.isdecimal() for cell in cells)


def value_columns(table: Table, cells: pd.DataFrame) -> list[Any]:
    """The labels of the columns that hold numbers or nothing, and not text or dates."""
    holds = is_numeric(cells)
    for at in np.flatnonzero(~holds):
        column = cells.iloc[:, at]
        if column.dtype.kind == "M" or holds_dates(column):
            continue
        texts = sample(column)
        holds[at] = any(_AMOUNT.match(text) or is_number(text) for text in texts) or not (
            parse_numbers(
                pd.Series(texts, dtype="str"), ".", True, table.options.missing, ""
            ).unreadable.any()
        )
    return list(cells.columns[holds])


def _is_bars(labels: pd.Index) -> bool:
    """Whether the columns are fields of one asset, such as open and close, and not assets."""
    if len(labels) > 50:
        return False
    fields = [names.plain(label) for label in labels]
    return not _SURE_FIELDS.isdisjoint(fields) or (len(fields) > 1 and names.FIELDS.issuperset(fields))


def _close_by_shape(table: Table, role: Role, labels: list[Any] | None = None, key: Any = None) -> Any:
    """The column to use if the table holds price bars whose headings do not say which; else None."""
    cells, options = table.cells, table.options
    if role is not PRICES or options.column or (options.assets and key is None):
        return None
    if not 4 <= cells.shape[1] <= price_bars.MOST_COLUMNS or cells.columns.has_duplicates:
        return None
    labels = value_columns(table, cells) if labels is None else labels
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


def _split_joined_labels(cells: pd.DataFrame) -> pd.DataFrame:
    """Labels such as AAPL.Open and AAPL.Close as two levels."""
    for pattern in _JOINED if cells.columns.nlevels == 1 and cells.shape[1] else ():
        if pattern.fullmatch(str(cells.columns[0])):
            matches = [pattern.fullmatch(str(label)) for label in cells.columns]
            pairs = [(match["field"], match["asset"]) for match in matches if match]
            if len(pairs) == len(matches) and names.known({field for field, _ in pairs}, names.PRICES):
                if names.known(cells.columns, tuple(names.FIELDS)):  # "Adj Close" beside "Close"
                    break
                return cells.set_axis(pd.MultiIndex.from_tuples(pairs), axis=1)
    return cells


def _one_field(table: Table, cells: pd.DataFrame, role: Role) -> tuple[Any, pd.DataFrame]:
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


def _without_counters(cells: pd.DataFrame) -> pd.DataFrame:
    """Without the named columns that number the rows or repeat the date or a part of it."""
    days, kept = cells.index, np.ones(cells.shape[1], bool)
    for at, name in enumerate(map(names.plain, cells.columns)):
        if name in ("period", "timeperiod"):
            kept[at] = False
        elif name in names.DATE_PARTS or name in names.COUNTERS:
            numbers = pd.to_numeric(cells.iloc[:, at], errors="coerce").to_numpy(float, na_value=np.nan)
            if name in names.DATE_PARTS:
                kept[at] = not np.array_equal(numbers, getattr(days, names.DATE_PARTS[name]))
            else:
                kept[at] = not (numbers.min() in (0, 1) and (np.abs(np.diff(numbers)) == 1).all())
    return cells if kept.all() else cells.iloc[:, kept]


def _asset_columns(table: Table) -> pd.DataFrame:
    """The columns of a wide table, without those that hold notes."""
    cells, what = _without_counters(table.cells), table.what
    if is_numeric(cells).all():
        return cells
    kept = cells.columns.isin(value_columns(table, cells))
    for at in np.flatnonzero(~kept):
        column = cells.iloc[:, at]
        passed_over = table.options.date and not str(column.name).startswith(table.options.date)
        if not passed_over and holds_dates(column) and not _repeats_the_dates(table, column):
            raise DataError(
                f"There is more than one column of dates in {what}, and they differ. Choose one with date=; "
                "or, if each asset has its own, head every one of them Date."
            )
    if not kept.any():
        raise DataError(
            f"There are no numbers in {what}, under {listing(cells.columns)}. Check what was saved."
        )
    return cells.iloc[:, kept]


def _repeats_the_dates(table: Table, column: pd.Series) -> bool:
    """Whether a column gives each row's own day, or the month, quarter or year that it falls in."""
    days, stated = table.cells.index, to_days(column, table.options, table.what)[0]
    return any((days.to_period(period).end_time.normalize() == stated).all() for period in "DMQY")


def _by_day(values: Array, days: pd.DatetimeIndex, labels: pd.Index, what: str) -> pd.DataFrame:
    if days.has_duplicates:
        repeated = days[days.duplicated()].unique().strftime("%Y-%m-%d")
        raise DataError(
            f"Dates appear more than once in {what}: {listing(repeated)}. Keep one row a day; "
            "or, if this is a long table, name the column of assets with asset=."
        )
    if labels.has_duplicates:
        repeated = labels[labels.duplicated()].unique()
        raise DataError(f"Assets appear more than once in {what}: {listing(repeated)}. Give each one column.")
    frame = pd.DataFrame(values, index=days, columns=labels.rename("asset"), copy=False)
    return frame if days.is_monotonic_increasing else frame.sort_index()


def pivot(
    values: Array, days: pd.DatetimeIndex, codes: NDArray[np.intp], labels: pd.Index, what: str
) -> pd.DataFrame:
    """A long table's values by date and label, with the labels sorted, so that row order never matters."""
    rows, dates = pd.factorize(days, sort=True)
    check_shape(len(dates), len(labels), what)
    order = labels.argsort()
    cells = rows * len(labels) + np.argsort(order)[codes]
    wide, seen = np.full(len(dates) * len(labels), np.nan), np.zeros(len(dates) * len(labels), bool)
    wide[cells], seen[cells] = values, True
    if np.count_nonzero(seen) < len(cells):
        at = int(np.argmax(pd.Index(cells).duplicated()))
        raise DataError(
            f"{str(labels[codes[at]])!r} appears more than once on {days[at]:%Y-%m-%d} in {what}. Keep one "
            f"row for each date and asset, or name the column that tells the assets apart with asset=."
        )
    return pd.DataFrame(
        wide.reshape(len(dates), -1), dates.rename("date"), labels[order].rename("asset"), copy=False
    )
