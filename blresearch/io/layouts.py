"""Wide tables, long tables and price bars, all turned into date by asset.

A column of numbers is passed over only if the user chose another, if the table has a vendor's known headings,
or if it merely repeats the dates or counts the rows.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import DataError, listing, suggestion
from blresearch.core.units import split_heading
from blresearch.io import names, units
from blresearch.io.dates import to_days
from blresearch.io.file import OptionError, check_shape
from blresearch.io.numbers import currency_of, is_missing, is_number, may_be_numbers
from blresearch.io.table import Table, holds_dates, is_numeric, sample

_MOST_FIELDS = 50  # More columns than this are assets, whatever some of them are called.
_BAR = "adj[ _.]?close|adjusted|open|high|low|close|volume"
_JOINED = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (rf"(?P<field>{_BAR})[ _.](?P<asset>.+)", rf"(?P<asset>.+?)[ _.](?P<field>{_BAR})")
]
_ADJUSTS = re.compile(r"(?<!un)adj|ajust|aggiust|bereinigt|angepasst|justera|复权|調整", re.IGNORECASE)
_BRACKETED = re.compile(r"\(([A-Z]{3}|[$€£¥])\)$")
_INITIALS = {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume", "vw": "vwap"}
_CHOOSE = "Name the one to use with column=. If each is an asset, list them with assets=."


class Wide(NamedTuple):
    """Decimals by date and asset."""

    frame: pd.DataFrame
    what: str
    """The file's name, or what a frame was given as."""
    unit_stated: bool
    heading: Hashable = None
    """The column or field that was chosen, if the table has several for an asset."""
    currencies: Mapping[str, str] = {}
    """By asset, the currencies that the table states."""
    delistings: pd.DataFrame | None = None
    """The table's own delisting returns, such as CRSP's DLRET, laid out as `frame` and not part of it."""


def wide(table: Table) -> Wide:
    """A table's values as decimals by date and asset, whatever its layout."""
    if table.parts:
        return join_parts(table, wide)
    if table.schema.kind == "prices" and not table.options.column and not _lists_assets(table):
        table = _spell_initials(table)
    cells = _split_joined_labels(table.cells) if table.schema.kind == "prices" else table.cells
    if cells.columns.nlevels > 1:
        return _from_columns(table, *_one_field(table, cells))
    if (key := asset_column(table)) is not None:
        return _from_rows(table, key)
    if table.options.column:
        heading = value_column(table)
        is_bars = _are_fields(cells.columns, table) or names.known([heading], names.SURE_FIELDS)
        assets = [table.stem if table.stem and is_bars else heading]
        return _from_columns(table, table.column(heading).to_frame(), pd.Index(assets), heading)
    cells = _without_labels(table)
    if table.schema.values and not _lists_assets(table):
        if _are_fields(cells.columns, table):
            heading = value_column(table.with_cells(cells))
            cells = table.column(heading).to_frame()
            return _from_columns(table, cells, pd.Index([table.stem or heading]), heading)
        _refuse_fields(table, cells)
    return _from_columns(table, cells, cells.columns)


def join_parts(table: Table, read: Callable[[Table], Wide]) -> Wide:
    """The files of a folder side by side, each under its file's name."""
    parts = [read(replace(part, schema=table.schema)) for part in table.parts]
    named: dict[str, Wide] = {}
    for file, part in zip(table.parts, parts, strict=True):
        if part.frame.shape[1] > 1 or file.stem in named:
            raise DataError(
                f"A folder needs one file and one column for each asset, but {part.what} adds "
                f"{listing(part.frame.columns)}. Name the column with column=, or move the file."
            )
        named[str(file.stem)] = part
    dates = pd.DatetimeIndex(np.unique(np.concatenate([part.frame.index for part in parts])), name="date")
    check_shape(len(dates), len(parts), table.what)
    frame = pd.DataFrame({name: part.frame.iloc[:, 0] for name, part in named.items()}, dates)
    frame = frame.rename_axis(columns="asset")
    last = {name: part.delistings.iloc[:, 0] for name, part in named.items() if part.delistings is not None}
    return Wide(
        frame,
        table.what,
        all(part.unit_stated for part in parts),
        currencies={name: code for name, part in named.items() for code in part.currencies.values()},
        delistings=pd.DataFrame(last, dates).reindex_like(frame) if last else None,
    )


def asset_column(table: Table) -> Hashable:
    """The column that names the assets of a long table; None if the table is wide."""
    cells, what = table.cells, table.what
    if table.options.asset is not None:
        return names.find(table.options.asset, cells.columns, what)
    repeats = cells.index.has_duplicates
    usual = names.known(cells.columns, names.ASSETS)
    if not usual and (vague := names.known(cells.columns, names.VAGUE_ASSETS)):
        usual = vague if repeats or _has_value_heading(table) else []
    found = [label for label in usual if _holds_names(table, label)]
    if not found and repeats:
        texts = cells.columns.difference(numeric_columns(table), sort=False)
        found = [label for label in texts if not holds_dates(table.column(label))]
    codes = [table.keys(label, blank_ok=True)[0] for label in found] if len(found) > 1 else []
    if not all(np.array_equal(codes[0], other) for other in codes[1:]):
        raise OptionError(
            f"{listing(found)} in {what} could each name the assets, and they group the rows "
            f"differently. Choose the one that never changes for an asset, with asset=."
        )
    return found[0] if found else None


def _has_value_heading(table: Table) -> bool:
    headings = ("value", *table.schema.values, *names.SURE_FIELDS)
    return bool(table.options.column or names.known(table.cells.columns, headings))


def _holds_names(table: Table, label: Hashable) -> bool:
    """False for the prices of an asset that happens to be called STOCK or RIC."""
    cells, name = sample(table.column(label)), names.plain(label)
    if not cells or not all(map(is_number, cells)):
        return bool(cells)
    if not all(cell.isdecimal() for cell in cells):
        return False
    if table.cells.index.has_duplicates or name in ("permno", "gvkey"):
        return True
    constant = len(set(cells)) == 1
    if name in ("asset", "stock", "ric", "tic"):
        return (constant or name == "asset") and _has_value_heading(table)
    return constant


def numeric_columns(table: Table) -> list[Hashable]:
    """The labels of the columns that hold numbers or nothing, and not text or dates."""
    cells = table.cells
    holds = is_numeric(cells)
    for at in np.flatnonzero(~holds):
        column = cells.iloc[:, at]
        if column.dtype.kind != "M" and not holds_dates(column):
            holds[at] = may_be_numbers(column, table.options.missing)
    return list(cells.columns[holds])


def value_column(table: Table, labels: list[Hashable] | None = None) -> Hashable:
    """Which of `labels`, or else of the columns of numbers, holds the values."""
    what, schema = table.what, table.schema
    if table.options.column is not None:
        return names.find(table.options.column, labels or table.cells.columns, what)
    labels = numeric_columns(table) if labels is None else labels
    if usual := names.known(labels, schema.values):
        rivals = [label for label in labels if _ADJUSTS.search(str(label))]
        if schema.kind == "prices" and rivals and not names.known(usual, names.ADJUSTED):
            raise OptionError(
                f"{listing(rivals)} in {what} suggests that {usual[0]!r} is not adjusted. Name the adjusted "
                "close with column=."
            )
        twins = names.known(filter(lambda each: _BRACKETED.search(str(each)), usual), [names.bare(usual[0])])
        if len(twins) > 1:
            raise OptionError(f"{listing(twins)} in {what} differ only in currency. {_CHOOSE}")
        return usual[0]
    if schema.kind == "prices" and (crsp := names.known(labels, names.CRSP_PRICES)):
        raise OptionError(
            f"{crsp[0]!r} in {what} is CRSP's price, which is not adjusted for splits or dividends. "
            f"Read the file as returns, or insist with column={crsp[0]!r}."
        )
    labels = [label for label in labels if names.plain(label) not in names.ASSETS + names.VAGUE_ASSETS]
    if len(labels) == 1 and not (schema.values and names.plain(labels[0]) in names.FIELDS):
        return labels[0]
    if plainly := names.known(labels, schema.generic):
        return plainly[0]
    other, headings = ("returns", names.RETURNS) if schema.kind == "prices" else ("prices", names.PRICES)
    swapped = schema.kind in ("prices", "returns") and names.known(labels, headings)
    hint = f" Or read it as {other}." if swapped else ""
    raise OptionError(
        f"Cannot tell which column of {what} holds the {schema.name}; those with numbers are "
        f"{listing(labels, most=12) or 'none'}. Name it with column=.{hint}"
    )


def _lists_assets(table: Table) -> bool:
    """Whether the caller has said that the columns are assets."""
    listed = table.options.assets or table.schema.assets
    count = int(table.cells.columns.isin(listed).sum())
    return count > 1 or (count == 1 and table.schema.kind in ("prices", "returns"))


def _are_fields(labels: Iterable[Hashable], table: Table) -> bool:
    """Whether the headings are a vendor's for one asset.

    They are if all are known, if a high and a low are among them, or a close and a volume.
    """
    own = set(map(names.bare, distinct)) if len(distinct := set(labels)) <= _MOST_FIELDS else {""}
    sure = not own.isdisjoint(names.SURE_FIELDS)
    if sure and not own.isdisjoint(names.HIGHS) and not own.isdisjoint(names.LOWS):
        return True
    if own.intersection(names.PRICES, names.SURE_FIELDS) and not own.isdisjoint(names.VOLUMES):
        return True
    if not own <= names.FIELDS | names.TRADING_DETAILS or own <= names.TICKERS | names.TRADING_DETAILS:
        return False
    if len(own) == 1:
        return len(*own) > 4 or not str(*own).isascii()
    quantities = {*names.PRICES, *names.CRSP_PRICES, *names.RETURNS, *table.schema.values}
    return bool(own & quantities - {"totalreturn"})


def _refuse_fields(table: Table, cells: pd.DataFrame) -> None:
    """Refuse columns that could be assets, or else one asset's fields."""
    labels, schema = cells.columns, table.schema
    if not 1 < len(labels) <= _MOST_FIELDS:
        return
    if fields := names.known(names.known(labels, names.SURE_FIELDS), (*schema.values, *names.PRICES)):
        raise OptionError(
            f"{fields[0]!r} in {table.what} is a usual heading for one asset's {schema.name}, but it stands "
            f"beside {listing(labels.drop(fields[0]))}. {_CHOOSE}"
        )
    if schema.kind == "prices" and len(labels) <= units.MOST_BAR_COLUMNS:
        readable = cells.sort_index().apply(_floats, args=(table,))
        if units.look_like_bars(readable.to_numpy(float)):
            raise OptionError(
                f"The columns {listing(labels, most=16)} of {table.what} look like one asset's high, low, "
                f"close or volume. {_CHOOSE}"
            )


def _floats(column: pd.Series, table: Table) -> Array:
    try:
        return table.numbers(column.to_frame())[0][:, 0]
    except DataError:  # A volume may be written as 1.2M.
        return np.full(len(column), np.nan)


def _without_labels(table: Table) -> pd.DataFrame:
    """The columns of a wide table, less those that hold notes, count the rows or number their periods."""
    cells, what = table.cells, table.what
    typed = is_numeric(cells)
    kept = typed if typed.all() else cells.columns.isin(numeric_columns(table))
    for at in np.flatnonzero(~kept).tolist():
        column = cells.iloc[:, at]
        passed_over = table.options.date and not str(column.name).startswith(table.options.date)
        if not passed_over and holds_dates(column) and not _repeats_the_dates(table, column):
            raise OptionError(
                f"There is more than one column of dates in {what}, and they differ. Choose one with date=; "
                "or, if each asset has its own, head every one of them Date."
            )
    for at, name in enumerate(map(names.plain, cells.columns)):
        # Labels without a usual heading stand at the edges, which spares reading all of a wide table.
        if kept[at] and (name in names.LABELS or not 4 <= at < len(kept) - 4):
            column = cells.iloc[:, at]
            # Weeks and fiscal periods are numbered in many ways, and no price or return is always whole.
            numbered = table.schema.kind and name in names.PERIODS and all(map(str.isdecimal, sample(column)))
            kept[at] = not (numbered or _is_label(column, name))
    flags = np.array([dtype.kind == "b" for dtype in cells.dtypes], bool)
    if table.schema.kind and (kept & ~flags).any():
        kept &= ~flags
    if not kept.any():
        raise DataError(
            f"There are no numbers in {what}, under {listing(cells.columns)}. Check what was saved."
        )
    return cells if kept.all() else cells.iloc[:, kept]


def _is_label(column: pd.Series, name: str) -> bool:
    """Whether a column counts the rows, or gives each row's date again or a part of it."""
    days, named = column.index, name in names.LABELS
    if not named and (len(days) < 3 or not names.text_of(column.iloc[0]).startswith(str(days[0].year))):
        return False
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    months = 100 * days.year + days.month
    spellings = [months, 100 * months + days.day, *([days.year] * (named or days.year.nunique() > 1))]
    if named:
        if np.isnan(numbers).all():  # Such as 2024-W05.
            return name not in names.COUNTERS and not any(map(is_number, sample(column)))
        if numbers.min() in (0, 1) and (np.abs(np.diff(numbers)) == 1).all():
            return True
        weekdays = [days.day_of_week + shift for shift in (0, 1, 2)]
        parts = [days.quarter, days.month, days.day, days.isocalendar().week, *weekdays]
        if any(np.array_equal(numbers, part) for part in parts):
            return True
    return any(np.array_equal(np.floor(numbers), each) for each in spellings)


def _repeats_the_dates(table: Table, column: pd.Series) -> bool:
    """Whether a column gives each row's own day, or the month, quarter or year that it falls in."""
    days, stated = table.cells.index, to_days(column, table.options, table.what)[0]
    return any((days.to_period(period).end_time.normalize() == stated).all() for period in "DMQY")


def _spell_initials(table: Table) -> Table:
    """Bars headed O, H, L and C, under their full names. Beside any other ticker, these are tickers too."""
    cells, usual = table.cells, {*_INITIALS, "n", "t"}  # These two are the count of trades and the time.
    if cells.shape[1] > len(usual) + 1:
        return table
    if not set("ohlc") <= set(map(names.plain, cells.columns)).difference(names.ASSETS) <= usual:
        return table
    return table.with_cells(cells.rename(columns=lambda label: _INITIALS.get(names.plain(label), label)))


def _split_joined_labels(cells: pd.DataFrame) -> pd.DataFrame:
    """Labels such as AAPL.Open and AAPL.Close as two levels. "Adj Close" names no asset."""
    for pattern in _JOINED if cells.columns.nlevels == 1 and cells.shape[1] else ():
        if pattern.fullmatch(str(cells.columns[0])) and not names.known(cells.columns, tuple(names.FIELDS)):
            matches = [pattern.fullmatch(str(label)) for label in cells.columns]
            pairs = [(match["field"], match["asset"]) for match in matches if match]
            if len(pairs) == len(matches) and names.known({each for each, _ in pairs}, names.PRICES):
                return cells.set_axis(pd.MultiIndex.from_tuples(pairs), axis=1)
    return cells


def _one_field(table: Table, cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.Index, Hashable]:
    """Under a header of two levels: the columns to use, their assets, and their field if one was chosen."""
    if cells.columns.nlevels > 2:
        raise DataError(
            f"The columns of {table.what} have {cells.columns.nlevels} levels. Keep field and asset."
        )
    filled = cells.notna().any().to_numpy()
    # Blank columns set off blocks, and trailing separators repeat the last label.
    if (spare := (cells.columns.duplicated() | cells.columns.isin([("", "")])) & ~filled).any():
        cells, filled = cells.iloc[:, ~spare], filled[~spare]
    levels, column = [cells.columns.get_level_values(n) for n in (0, 1)], table.options.column
    wanted = {names.bare(column)} if column else names.FIELDS
    shares = [np.mean([names.bare(label) in wanted for label in level.unique()]) for level in levels]
    level = int(np.argmax(shares)) if max(shares) else int(levels[1].nunique() < levels[0].nunique())
    fields, assets, heading = levels[level], levels[1 - level], None
    are_fields = column or max(shares) == 1 or _are_fields(fields, table)
    if are_fields or not (assets.is_unique or fields.is_unique):
        # yfinance adds an empty "Adj Close" for a ticker that failed.
        heading = value_column(table, list((fields if column else fields[filled]).unique()))
        own = fields == heading
        cells, assets, fields = cells.iloc[:, own], assets[own], fields[own]
    elif not assets.is_unique:  # One level only groups the assets.
        fields, assets = assets, fields
    headings = [own if split_heading(own).divisor else name for own, name in zip(fields, assets, strict=True)]
    return cells.set_axis(headings, axis=1), assets, heading


def _from_columns(table: Table, cells: pd.DataFrame, assets: pd.Index, heading: Hashable = None) -> Wide:
    """`cells`, which have a column for each of `assets`."""
    days, what = cells.index, table.what
    if table.schema.kind not in ("prices", "caps"):  # "SPY (%)" is the asset SPY.
        headings = list(map(split_heading, assets))
        if any(each.divisor for each in headings):
            assets = pd.Index([each.name or label for each, label in zip(headings, assets, strict=True)])
    if table.options.assets:
        kept = chosen(assets, table.options.assets, what)
        cells, assets = cells.iloc[:, kept], assets[kept]
    values, stated = _values(table, cells, heading)
    if days.has_duplicates and heading is not None:  # CRSP repeats a row for each distribution.
        rows = ~pd.DataFrame(values).assign(date=days).duplicated().to_numpy()
        values, days = values[rows], days[rows]
    if days.has_duplicates:
        raise OptionError(
            f"Dates appear more than once in {what}: "
            f"{listing(days[days.duplicated()].unique().strftime('%Y-%m-%d'))}. Keep one row a day; "
            "or, if this is a long table, name the column of assets with asset=."
        )
    if assets.has_duplicates:
        repeated = assets[assets.duplicated()].unique()
        raise DataError(f"Assets appear more than once in {what}: {listing(repeated)}. Give each one column.")
    frame = pd.DataFrame(values, index=days, columns=assets.rename("asset"), copy=False)
    frame = frame if days.is_monotonic_increasing else frame.sort_index()
    return Wide(frame, what, stated, heading, _currencies(table, cells, assets, heading))


def _from_rows(table: Table, key: Hashable) -> Wide:
    """A long table, whose assets are named under `key`."""
    heading, (codes, assets) = value_column(table.without([key])), table.keys(key)
    values, stated = _values(table, table.column(heading).to_frame(), heading)
    frame = pivot(values[:, 0], table.cells.index, codes, assets, table.what, may_repeat=True)
    if table.options.assets:
        frame = frame.iloc[:, chosen(frame.columns, table.options.assets, table.what)]
    currencies = _currencies(table, table.cells[[heading]], assets, heading, codes)
    return Wide(frame, table.what, stated, heading, currencies)


def _currencies(
    table: Table, cells: pd.DataFrame, assets: pd.Index, heading: Hashable, codes: Positions | None = None
) -> dict[str, str]:
    """By asset, the currency that a column of them, a heading or a sign in its values states.

    `cells` are the values: a column for each asset, or else one whose rows belong to the assets `codes`.
    """
    if table.schema.kind not in ("prices", "returns") or names.IN_ONE_CURRENCY.search(str(heading)):
        return {}
    named = names.known(table.cells.columns, names.CURRENCIES) if heading is not None else []
    cells = table.cells[named[:1]] if named else cells
    is_text = ~is_numeric(cells)
    said: list[tuple[Hashable, str]] = []
    if codes is None:
        stated = (table.currencies.get(label) or _BRACKETED.findall(str(label)) for label in cells.columns)
        said += [(asset, "".join(text)) for asset, text in zip(assets, stated, strict=False) if text]
        said += [
            (assets[at], text) for at in np.flatnonzero(is_text) for text in sample(cells.iloc[:, at], 1)
        ]
    elif is_text[0]:
        said += zip(assets, cells.iloc[:, 0].groupby(codes).last().fillna(""), strict=True)
    # In a column of currencies, any word is one.
    found = (
        (asset, currency_of(str(text)) or (str(text).upper() if named and not is_missing(str(text)) else ""))
        for asset, text in said
    )
    return {str(asset): code for asset, code in found if code}


def _values(table: Table, cells: pd.DataFrame, heading: Hashable) -> tuple[Array, bool]:
    values, stated = table.decimals(cells)
    if names.plain(heading) in names.CRSP_PRICES:
        # CRSP marks a bid-ask midpoint by a minus, and no price by 0.
        values = np.where(values == 0, np.nan, np.abs(values))
    return values, stated


def chosen(labels: pd.Index, wanted: Iterable[Hashable], what: str) -> list[int]:
    """The positions of the `wanted` assets."""
    positions: dict[str, list[int]] = {}
    for at, label in enumerate(labels):
        positions.setdefault(str(label), []).append(at)
    spelt = names.respell(wanted, positions)
    if unknown := [name for name in spelt if name not in positions]:
        raise DataError(f"No assets {listing(unknown)} in {what}. {suggestion(unknown[0], positions)}")
    return [at for name in dict.fromkeys(spelt) for at in positions[name]]


def pivot(
    values: Array,
    days: pd.DatetimeIndex,
    codes: Positions,
    labels: pd.Index,
    what: str,
    may_repeat: bool = False,
) -> pd.DataFrame:
    """A long table's values by date and label, with the labels sorted, so that row order never matters.

    With `may_repeat`, rows that give the same value count once, as CRSP's for each distribution do.
    """
    rows, dates = pd.factorize(days, sort=True)
    check_shape(len(dates), len(labels), what)
    order = labels.argsort()
    cells = rows * len(labels) + np.argsort(order)[codes]
    grid, seen = np.full(len(dates) * len(labels), np.nan), np.zeros(len(dates) * len(labels), bool)
    grid[cells], seen[cells] = values, True
    if np.count_nonzero(seen) < len(cells):
        clash = pd.Index(cells).duplicated()
        if may_repeat:
            clash = (grid[cells] != values) & ~(np.isnan(grid[cells]) & np.isnan(values))
        for at in np.flatnonzero(clash)[:1]:
            raise OptionError(
                f"{str(labels[codes[at]])!r} appears more than once on {days[at]:%Y-%m-%d} in {what}. Keep "
                f"one row for each date and asset, or name the column that tells assets apart with asset=."
            )
    return pd.DataFrame(
        grid.reshape(len(dates), -1), dates.rename("date"), labels[order].rename("asset"), copy=False
    )
