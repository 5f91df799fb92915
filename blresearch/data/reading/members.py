"""Index membership, as spells, as dated lists of names, or as a table of yes and no."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.data.reading import layout, names
from blresearch.data.reading.dates import to_days
from blresearch.data.reading.file import File, Options
from blresearch.data.reading.formats import read_sheet
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.loading import Folder, checked_input, load, open_table
from blresearch.data.reading.numbers import MISSING, as_flag
from blresearch.data.reading.table import Table, dated_table, flat_columns, is_numeric
from blresearch.data.reading.units import first_cell
from blresearch.errors import DataError

_ALWAYS = pd.Timestamp("1000-01-01")
_STILL = {mark.lower() for mark in (*MISSING, "NaT", "present", "current")}
_FLAGS = layout.Role("membership", ("member", "ismember", "inindex", "weight"))


def load_members(value: Any, what: str) -> pd.DataFrame:
    """True or False by date and asset. Each row holds until the next."""
    table = value if isinstance(value, Table | Folder) else checked_input(value, what)
    if isinstance(table, pd.DataFrame) and _are_spells(table):
        return _from_spells(flat_columns(table), Options(), what)
    if isinstance(table, File) and not table.path.is_dir():
        sheet, what = read_sheet(table.path, table), table.path.name
        if _are_spells(sheet.cells):
            return _from_spells(flat_columns(sheet.cells), table, what)
        table = dated_table(sheet, table, what)
    table = open_table(table, what)
    frame = _from_rows(table) if isinstance(table, Table) else load(table, what, _FLAGS).frame
    values = frame.to_numpy()
    if (values < 0).any():
        raise DataError(
            f"Membership in {what} is {first_cell(frame, values < 0)}. Use 1 and 0, or True and False."
        )
    unclear = np.isnan(values) & (frame.shift() > 0).to_numpy()
    if (values == 0).any() and unclear.any():
        raise DataError(
            f"Both zeros and blanks follow membership in {what}: {first_cell(frame, unclear)} could mean "
            f"that it left or that nothing changed. Fill the blanks, or list each asset's start and end "
            f"dates."
        )
    return frame > 0


def _are_spells(cells: pd.DataFrame) -> bool:
    return bool(names.known(cells.columns, names.STARTS) and names.known(cells.columns, names.ENDS))


def _from_rows(table: Table) -> pd.DataFrame:
    cells = table.cells
    keys = names.known(cells.columns, names.ASSETS + names.VAGUE_ASSETS)
    if table.options.asset:
        keys.append(layout.asset_column(table))
    worded = cells.columns[~is_numeric(cells) & ~cells.columns.isin(keys)]
    table = table.with_cells(cells.assign(**{str(label): cells[label].map(as_flag) for label in worded}))
    key = layout.asset_column(table)
    if key is not None and not layout.value_columns(table, table.cells.drop(columns=[key, *keys])):
        return layout.pivot(np.ones(len(cells)), cells.index, *table.keys(key), table.what)
    return layout.widen(table, _FLAGS)[0]


def _from_spells(cells: pd.DataFrame, options: Options, what: str) -> pd.DataFrame:
    """A spell includes both of its dates. Without one, it is open at that end."""
    bounds = [names.known(cells.columns, each)[0] for each in (names.STARTS, names.ENDS)]
    cells = cells[(cells.notna() & (cells.astype("str") != "")).any(axis=1)]
    # Read together, so that one column can settle the other's order of day and month.
    days, wrong = to_days(pd.concat([cells[label].astype(object) for label in bounds]), options, what)
    for text in wrong.values():
        if text.lower() not in _STILL:
            raise DataError(
                f"{text!r} in {what} is not a date. Correct it, or give dayfirst= or date_format=."
            )
    starts, ends = days[: len(cells)].fillna(_ALWAYS), days[len(cells) :] + pd.Timedelta(days=1)
    table = Table(cells.drop(columns=bounds).set_axis(starts), options, what)
    key = table.cells.columns[0] if table.cells.shape[1] == 1 else layout.asset_column(table)
    if key is None:
        raise DataError(f"Cannot tell which column of {what} names the assets. Name it with asset=.")
    codes, assets = table.keys(key)
    for at in np.flatnonzero(ends <= starts)[:1]:
        raise DataError(
            f"In {what}, {str(assets[codes[at]])!r} ends before its start, {starts[at]:%Y-%m-%d}. Swap them."
        )
    dates = starts.append(ends.dropna()).unique().sort_values()
    check_shape(len(dates), len(assets), what)
    changes = np.zeros((len(dates), len(assets)), np.int32)
    np.add.at(changes, (dates.get_indexer(starts), codes), 1)
    np.add.at(changes, (dates.get_indexer(ends.dropna()), codes[ends.notna()]), -1)
    return pd.DataFrame(changes.cumsum(axis=0) > 0, dates, assets)
