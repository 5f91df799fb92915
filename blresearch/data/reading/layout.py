"""Wide tables, long tables and price bars, all turned into date by asset."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array
from blresearch.data.reading import names
from blresearch.data.reading.columns import asset_column, is_an_asset, value_columns, wide_columns
from blresearch.data.reading.fields import (
    close_by_shape,
    is_bars,
    one_field,
    split_joined_labels,
    value_field,
)
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.roles import (
    CAPS,
    LEVELS,
    OF_ASSETS,
    PRICES,
    RATES,
    RETURNS,
    VALUES,
    Role,
    decimals,
    without_units,
)
from blresearch.data.reading.table import Table
from blresearch.errors import DataError, listing, suggestion
from blresearch.units import split_heading

__all__ = [
    "CAPS",
    "PRICES",
    "RATES",
    "RETURNS",
    "VALUES",
    "Role",
    "asset_column",
    "chosen",
    "decimals",
    "pivot",
    "value_columns",
    "value_field",
    "widen",
]


def widen(table: Table, role: Role) -> tuple[pd.DataFrame, bool]:
    """The table as decimals by date and asset, and whether it or its options stated the unit."""
    cells = split_joined_labels(table.cells) if role is PRICES else table.cells
    key = None if cells.columns.nlevels > 1 else asset_column(table)
    if key is not None and role in OF_ASSETS and is_an_asset(table, key):
        key = None
    field = alone = None
    if cells.columns.nlevels > 1:
        field, cells = one_field(table, cells, role)
    elif key is not None:
        candidates = value_columns(table, cells.drop(columns=key))
        field = close_by_shape(table, role, candidates, key) or value_field(table, role, candidates)
        cells = table.column(field).to_frame()
    elif (field := close_by_shape(table, role)) is not None:
        alone, cells = table.stem, table.column(field).to_frame()
    elif table.options.column or (role.fields and is_bars(cells.columns)):
        field = value_field(table, role, value_columns(table, cells))
        alone = table.stem if table.stem and is_bars(cells.columns) else None
        cells = table.column(field).to_frame()
    else:
        cells = wide_columns(table)
        flags = np.array([dtype.kind == "b" for dtype in cells.dtypes])
        if role in OF_ASSETS and flags.any() and not flags.all():
            cells = cells.iloc[:, ~flags]
    assets = pd.Index([alone]) if alone else cells.columns
    assets = assets if role in LEVELS else without_units(assets)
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
