"""Which assets belong to what: an index's members, and categories such as sectors and countries."""

import re
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Positions, blocks
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing
from blresearch.io import names
from blresearch.io.dates import is_day, to_days
from blresearch.io.file import OptionError, check_shape
from blresearch.io.layouts import asset_column, numeric_columns, pivot, wide
from blresearch.io.numbers import as_flag, is_missing
from blresearch.io.reader import NOT_A_DATE, read
from blresearch.io.table import ALWAYS, Schema, Table, holds_dates, is_filled, is_numeric
from blresearch.io.units import first_cell

_CHANGES = ("add", "added", "addition", "remove", "removed", "removal", "delete", "deleted", "deletion")
_SCHEMA = Schema(
    "members",
    ("member", "ismember", "inindex", "weight"),
    {"start": names.STARTS, "end": names.ENDS},
    dates="optional",
)
_SPELLS = "Give a table of date by asset, dated lists, or the columns asset, start and end."

MOST_LABELS = 30_000
_BLANKS = {"", "nan", "none", "null", "n/a", "#n/a", "-", "."}
_PLURAL = re.compile(r"(?<=[^\W\d_]{4})s\b")


def read_members(source: object, assets: Assets) -> pd.DataFrame:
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


def _as_text(cell: object) -> object:
    return ",".join(map(str, cell)) if isinstance(cell, Iterable) and not isinstance(cell, str) else cell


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
    table = table.with_cells(table.cells[is_filled(table.cells)])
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


class CodedLabels(NamedTuple):
    """A table of labels."""

    codes: pd.DataFrame
    """Date by asset: a position in `labels`, or -1 for a blank. A table without dates is dated `ALWAYS`."""
    labels: list[str]


def read_categories(
    name: str, value: object, what: str, assets: Assets, aliases: Mapping[str, str]
) -> CodedLabels:
    """A dict or Series by asset, or a table with or without dates, with each label in one spelling."""
    cells = label_cells(name, value, what, assets)
    renamed = {_label_key(old): new for old, new in aliases.items()}
    numbers: dict[str, int] = {}
    labels: list[str] = []

    def number(cell: object) -> int:
        if isinstance(cell, float) and not cell.is_integer():
            raise DataError(f"{cell:g} in {what} is an exposure, not a label. Give numbers as a signal.")
        text = " ".join(names.text_of(cell).split())
        if text.casefold() in _BLANKS:
            return -1
        text = aliases.get(text, renamed.get(_label_key(text), text))
        if numbers.setdefault(_label_key(text), len(labels)) == len(labels):
            labels.append(text)
        return numbers[_label_key(text)]

    codes = np.empty(cells.shape, np.int16)
    for block in blocks(cells.shape):
        positions, found = _factorized(cells.iloc[:, block].to_numpy(object).ravel(), what)
        lookup = np.array([*map(number, found), -1])
        if len(labels) > MOST_LABELS:
            raise DataError(
                f"There are more than {MOST_LABELS:,} different labels in {what}. Check its column."
            )
        codes[:, block] = lookup[positions].reshape(len(cells), -1)
    if not labels:
        raise DataError(f"Every label in {what} is missing. Check what was saved or selected.")
    return CodedLabels(pd.DataFrame(codes, cells.index, cells.columns, copy=False), labels)


def _factorized(cells: pd.Series | NDArray[np.object_], what: str) -> tuple[Positions, NDArray[np.object_]]:
    """Each cell's position among the distinct ones, or -1 for a blank; and those distinct cells."""
    try:
        positions, distinct = pd.factorize(cells)
    except TypeError:  # A list, an array or a dict has no hash.
        raise DataError(f"A cell of {what} has several values. Give one label for each asset.") from None
    return positions, np.asarray(distinct, object)


def _label_key(label: str) -> str:
    """What two spellings of a label share. Signs and digits count, as in the ratings A+ and A-."""
    return _PLURAL.sub("", " ".join(names.folded(label).replace("&", " and ").split()))


def label_cells(name: str, value: object, what: str, assets: Assets) -> pd.DataFrame:
    """The labels as they are written, by date and asset."""
    is_list = isinstance(value, pd.Series) and value.index.nlevels == 1
    if isinstance(value, pd.Series) and value.index.dtype.kind == "M":
        raise DataError(f"There are no assets in {what}. Give a label for each asset.")
    schema = Schema(what.removeprefix("the "), dates="none" if is_list else "optional")
    table = read(value, schema.of(assets.names))
    if table.parts:
        raise DataError(f"{table.what} is a folder. Give {what} as one table.")
    key = asset_column(table) if table.options.asset else _key_column(table, name)
    if key is None:
        if table.cells.index.has_duplicates:
            raise DataError(
                f"Cannot tell which column of {table.what} names the assets. Name it with asset=."
            )
        return table.cells.sort_index()
    numbers, distinct = _factorized(table.column(_label_column(table, key, name)), what)
    wide = pivot(numbers.astype(float), table.cells.index, *table.keys(key), table.what, may_repeat=True)
    cells = np.append(distinct, [None])[np.nan_to_num(wide.to_numpy(), nan=-1).astype(int)]
    return pd.DataFrame(cells, wide.index, wide.columns, dtype=object, copy=False)


def _key_column(table: Table, name: str) -> Hashable:
    """The column that names the assets of a long table. The labels are text too, so they are set aside."""
    cells = table.cells
    others = cells.drop(columns=names.known(cells.columns, (names.plain(table.options.column or name),)))
    if names.known(others.columns, names.ASSETS):
        return asset_column(table.with_cells(others))
    if vague := names.known(others.columns, names.VAGUE_ASSETS):
        return vague[0]
    return others.columns[0] if cells.shape[1] == 2 and cells.index.has_duplicates else None


def _label_column(table: Table, key: Hashable, name: str) -> Hashable:
    columns = table.cells.columns.drop(key)
    if table.options.column is not None:
        return names.find(table.options.column, columns, table.what)
    found = names.known(columns, names.CURRENCIES if name == "currency" else (names.plain(name),)) or [
        label for label in columns if names.plain(name) in names.plain(label) or len(columns) == 1
    ]
    if len(found) != 1:
        raise DataError(
            f"Cannot tell which column of {table.what} holds the {name}; it has "
            f"{listing(columns) or 'no other'}. Name it with column=."
        )
    return found[0]
