"""Which columns of a table name its assets, which hold values, and which are only labels or notes."""

import re
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Mask
from blresearch.data.reading import names
from blresearch.data.reading.dates import to_days
from blresearch.data.reading.numbers import is_number, parse_numbers
from blresearch.data.reading.table import Table, holds_dates, is_numeric, sample
from blresearch.errors import DataError, listing

# A column of these is meant as numbers, so a cell that cannot be read is an error and not a note.
_AMOUNT = re.compile(r"[#\d]|\D{1,4}\d[\d.,' ]*[.,]\d+$")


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


def is_an_asset(table: Table, key: Any) -> bool:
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


def wide_columns(table: Table) -> pd.DataFrame:
    """The columns of a wide table, without those that hold notes."""
    cells, what = without_counters(table.cells), table.what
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


def without_counters(cells: pd.DataFrame) -> pd.DataFrame:
    """Without the named columns that number the rows or repeat the date or a part of it."""
    days, kept = cells.index, ~_dates_as_numbers(cells)
    for at, name in enumerate(map(names.plain, cells.columns)):
        if name in ("period", "timeperiod", "week", "weekday", "dayofweek"):
            kept[at] = str(cells.columns[at]) == "WEEK" and is_numeric(cells.iloc[:, [at]])[0]  # A ticker.
        elif name in names.DATE_PARTS or name in names.COUNTERS:
            numbers = pd.to_numeric(cells.iloc[:, at], errors="coerce").to_numpy(float, na_value=np.nan)
            if name in names.DATE_PARTS:
                kept[at] &= not np.array_equal(numbers, getattr(days, names.DATE_PARTS[name]))
            else:
                kept[at] &= not (numbers.min() in (0, 1) and (np.abs(np.diff(numbers)) == 1).all())
    return cells if kept.all() else cells.iloc[:, kept]


def _dates_as_numbers(cells: pd.DataFrame) -> Mask:
    """The columns that give each row's date again, as 2024.04, 202401 or 20240131, under any heading."""
    found = np.zeros(cells.shape[1], bool)
    if len(cells) < 3:
        return found
    days = cells.index
    # Labels stand at the edges of a table, which spares reading all of a wide one.
    for at in {*range(cells.shape[1])[:4], *range(cells.shape[1])[-4:]}:
        first = names.text_of(cells.iat[0, at])
        if first.startswith(str(days[0].year)):
            numbers = pd.to_numeric(cells.iloc[:, at], errors="coerce").to_numpy(float, na_value=np.nan)
            months = 100 * days.year + days.month
            spellings = [months, 100 * months + days.day, *([days.year] * (days.year.nunique() > 1))]
            found[at] = any(np.array_equal(np.floor(numbers), each) for each in spellings)
    return found


def _repeats_the_dates(table: Table, column: pd.Series) -> bool:
    """Whether a column gives each row's own day, or the month, quarter or year that it falls in."""
    days, stated = table.cells.index, to_days(column, table.options, table.what)[0]
    return any((days.to_period(period).end_time.normalize() == stated).all() for period in "DMQY")
