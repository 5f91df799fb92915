"""Index membership, as spells, as dated lists of names, or as a table of yes and no."""

import re
from typing import Any

import numpy as np
import pandas as pd

from blresearch.assets import Assets
from blresearch.data.reading import names
from blresearch.data.reading.dates import is_day, to_days
from blresearch.data.reading.file import OptionError
from blresearch.data.reading.layouts import asset_column, numeric_columns, pivot, wide
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.numbers import as_flag, is_missing
from blresearch.data.reading.reader import NOT_A_DATE, read
from blresearch.data.reading.schema import Schema
from blresearch.data.reading.table import ALWAYS, Table, holds_dates, is_numeric
from blresearch.data.reading.units import first_cell
from blresearch.errors import DataError

_CHANGES = ("add", "added", "addition", "remove", "removed", "removal", "delete", "deleted", "deletion")
_SCHEMA = Schema(
    "members",
    ("member", "ismember", "inindex", "weight"),
    {"start": names.STARTS, "end": names.ENDS},
    dates="optional",
)
_SPELLS = "Give a table of date by asset, dated lists, or the columns asset, start and end."


def read_members(source: Any, assets: Assets) -> pd.DataFrame:
    """True or False by date and name. Each row holds until the next."""
    table = read(source, _SCHEMA.of(assets.names))
    if table.roles.keys() == {"start", "end"} or (not table.parts and table.cells.index[0] == ALWAYS):
        return _from_spells(table)
    frame = wide(table).frame if table.parts or table.cells.columns.nlevels > 1 else _from_rows(table)
    values = frame.to_numpy()
    if (values < 0).any():
        raise DataError(
            f"Membership in {table.what} is {first_cell(frame, values < 0)}. Use 1 and 0, or True and False."
        )
    unclear = np.isnan(values) & (frame.shift() > 0).to_numpy()
    if (values == 0).any() and unclear.any():
        raise DataError(
            f"Both zeros and blanks follow membership in {table.what}: {first_cell(frame, unclear)} could "
            "mean that it left or that nothing changed. Fill the blanks, or list each asset's start and end."
        )
    return frame > 0


def _from_rows(table: Table) -> pd.DataFrame:
    cells = table.cells
    keys = names.known(cells.columns, names.ASSETS + names.VAGUE_ASSETS + names.ASSET_LISTS)
    keys += [asset_column(table)] if table.options.asset else []
    worded = cells.columns[~is_numeric(cells) & ~cells.columns.isin(keys)]
    table = table.with_cells(cells.assign(**{str(label): cells[label].map(as_flag) for label in worded}))
    key = asset_column(table)
    if key is None and cells.shape[1] == 1 and (keys or not numeric_columns(table)):
        key = cells.columns[0]
    key = next(iter(names.known(keys, names.ASSET_LISTS)), key) if not table.options.asset else key
    others = table.without({key, *keys} - {None})
    if key is None or (numeric_columns(others) and not names.known([key], names.ASSET_LISTS)):
        return wide(table).frame
    for label, column in others.cells.items():
        if holds_dates(column) or names.known(column.unique(), _CHANGES):
            raise DataError(f"{label!r} in {table.what} tells when assets join or leave. {_SPELLS}")
    if cells[key].dtype == object:
        table = table.with_cells(cells[key].map(_as_text).to_frame())
    codes, lists = table.keys(key)
    split = pd.Series([_listed(str(each), table.schema) for each in lists])
    if split.tolist() != [[str(each)] for each in lists]:
        table = table.with_cells(split.take(codes).set_axis(cells.index).explode().to_frame(key))
        codes, lists = table.keys(key)
    return pivot(np.ones(len(codes)), table.cells.index, codes, lists, table.what, may_repeat=True)


def _as_text(cell: Any) -> Any:
    return ",".join(map(str, cell)) if pd.api.types.is_list_like(cell) else cell


def _listed(cell: str, schema: Schema) -> list[str]:
    """The names in a cell, such as "AA,BB" or "['AA', 'BB']"."""
    if cell in schema.assets:
        return [cell]
    words = re.split("[,;|]", cell)
    if len(words) == 1 and any(word in schema.assets for word in cell.split()):
        words = cell.split()
    return [name for word in words if (name := word.strip(" []'\""))] or [""]


def _from_spells(table: Table) -> pd.DataFrame:
    """A spell includes both of its dates. Without one, it is open at that end."""
    what, roles = table.what, table.roles
    table = table.with_cells(table.cells[(table.cells.fillna("").astype("str") != "").any(axis=1)])
    bounds = [roles[role] for role in ("start", "end") if role in roles]
    if not roles:  # With no header, the start comes before the end.
        bounds = [label for label in table.cells.columns if names.is_unnamed(label)]
        bounds = [label for label in bounds if any(map(is_day, table.texts(label)))]
    # The day on which a stock was added opens a spell. A lone start could also date a list.
    is_open = len(bounds) == 1 and (not roles or names.known(bounds, names.LISTING_DATES))
    if len(bounds) != 2 and not is_open:
        lone = (
            f" If each date under {bounds[0]!r} starts a new list, give date={bounds[0]!r}." if bounds else ""
        )
        raise DataError(f"Cannot tell when the assets in {what} are members. {_SPELLS}{lone}")
    # Read together, so that one column can settle the other's order of day and month.
    count, cells = len(table.cells), [table.column(label).astype(object) for label in bounds]
    days, wrong = to_days(pd.concat(cells), table.options, what)
    for text in wrong.values():
        if not is_missing(text) and text.lower() not in ("present", "current"):
            raise OptionError(f"{text!r} in {what} {NOT_A_DATE}")
    starts = days[:count].fillna(ALWAYS)
    ends = pd.DatetimeIndex([pd.NaT] * count) if is_open else days[count:] + pd.Timedelta(days=1)
    table = table.with_cells(table.without(bounds).cells.set_axis(starts))
    if (key := asset_column(table)) is None:
        raise OptionError(f"Cannot tell which column of {what} names the assets. Name it with asset=.")
    codes, assets = table.keys(key)
    for at in np.flatnonzero(ends <= starts)[:1]:
        raise DataError(
            f"In {what}, {str(assets[codes[at]])!r} ends before its start, {starts[at]:%Y-%m-%d}. Swap them."
        )
    dates = starts.append(ends.dropna().as_unit("us")).unique().sort_values()
    check_shape(len(dates), len(assets), what)
    changes = np.zeros((len(dates), len(assets)), np.int32)
    np.add.at(changes, (dates.get_indexer(starts), codes), 1)
    np.add.at(changes, (dates.get_indexer(ends.dropna()), codes[ends.notna()]), -1)
    return pd.DataFrame(changes.cumsum(axis=0) > 0, dates, assets)
