"""Sectors, countries and other labels of assets, as integer codes by date."""

import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.assets import Assets
from blresearch.data.market.listings import blocks
from blresearch.data.reading import Schema, Table, asset_column, names, pivot, read
from blresearch.errors import DataError, listing

MOST_LABELS = 30_000
_BLANKS = {"", "nan", "none", "null", "n/a", "#n/a", "-", "."}
_PLURAL = re.compile(r"(?<=[^\W\d_]{4})s\b")
_MOST_COMPARED = 300


class Coded(NamedTuple):
    """A table of labels."""

    codes: pd.DataFrame
    """Date by asset: a position in `labels`, or -1 for a blank. A table without dates is dated `ALWAYS`."""
    labels: list[str]


def read_categories(name: str, value: Any, what: str, assets: Assets, aliases: Mapping[str, str]) -> Coded:
    """A dict or Series by asset, or a table with or without dates, with each label in one spelling."""
    cells = _cells(name, value, what, assets)
    renamed = {_key(old): new for old, new in aliases.items()}
    numbers: dict[str, int] = {}
    labels: list[str] = []

    def number(cell: Any) -> int:
        if isinstance(cell, float) and not cell.is_integer():
            raise DataError(f"{cell:g} in {what} is an exposure, not a label. Give numbers as a signal.")
        text = " ".join(names.text_of(cell).split())
        if text.casefold() in _BLANKS:
            return -1
        text = renamed.get(_key(text), text)
        if numbers.setdefault(_key(text), len(labels)) == len(labels):
            labels.append(text)
        return numbers[_key(text)]

    codes = np.empty(cells.shape, np.int16)
    for block in blocks(cells.shape):
        positions, found = pd.factorize(cells.iloc[:, block].to_numpy(object).ravel())
        lookup = np.array([*map(number, found), -1])
        if len(labels) > MOST_LABELS:
            raise DataError(
                f"There are more than {MOST_LABELS:,} different labels in {what}. Check its column."
            )
        codes[:, block] = lookup[positions].reshape(len(cells), -1)
    if not labels:
        raise DataError(f"Every label in {what} is missing. Check what was saved or selected.")
    return Coded(pd.DataFrame(codes, cells.index, cells.columns, copy=False), labels)


def carried(codes: NDArray[np.int16]) -> NDArray[np.int16]:
    """`codes` with each blank given the code above it."""
    codes = np.array(codes, order="C")
    for above, row in pairwise(codes):
        np.copyto(row, above, where=row < 0)
    return codes


def by_first_use(codes: NDArray[np.int16], labels: list[str]) -> tuple[NDArray[np.int16], tuple[str, ...]]:
    """The codes numbered in the order of their first date, so that none tells of a label still to come."""
    order: dict[int, None] = {}
    for row in codes[np.append(True, (codes[1:] != codes[:-1]).any(axis=1))]:
        order |= dict.fromkeys(sorted(np.unique(row[row >= 0]).tolist(), key=labels.__getitem__))
    lookup = np.full(len(labels) + 1, -1, np.int16)
    lookup[list(order)] = np.arange(len(order))
    return lookup[codes], tuple(labels[code] for code in order)


def near_misses(latest: NDArray[np.int16], labels: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Each rare label that is spelt almost as a common one, with that one."""
    counts = np.zeros(len(labels), int)
    for code in range(len(labels) if len(labels) <= _MOST_COMPARED else 0):
        counts[code] = np.count_nonzero((latest == code).any(axis=0))
    common = [label for label, count in zip(labels, counts, strict=True) if count >= 10]
    for label, count in zip(labels, counts, strict=True):
        if count <= 2 and len(label) > 5 and not any(map(str.isdigit, label)):
            yield from ((label, match) for match in get_close_matches(label, common, 1, 0.85))


def _key(label: str) -> str:
    """What two spellings of a label share. Signs and digits count, as in the ratings A+ and A-."""
    return _PLURAL.sub("", " ".join(names.folded(label).replace("&", " and ").split()))


def _cells(name: str, value: Any, what: str, assets: Assets) -> pd.DataFrame:
    """The labels as they are written, by date and asset."""
    is_list = isinstance(value, pd.Series) and value.index.nlevels == 1
    if is_list and value.index.dtype.kind == "M":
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
    numbers, distinct = pd.factorize(table.column(_label_column(table, key, name)))
    wide = pivot(numbers.astype(float), table.cells.index, *table.keys(key), table.what, may_repeat=True)
    cells = np.append(distinct.to_numpy(object), [None])[np.nan_to_num(wide.to_numpy(), nan=-1).astype(int)]
    return pd.DataFrame(cells, wide.index, wide.columns, dtype=object, copy=False)


def _key_column(table: Table, name: str) -> Any:
    """The column that names the assets of a long table. The labels are text too, so they are set aside."""
    cells = table.cells
    others = cells.drop(columns=names.known(cells.columns, (names.plain(table.options.column or name),)))
    if names.known(others.columns, names.ASSETS):
        return asset_column(table.with_cells(others))
    if vague := names.known(others.columns, names.VAGUE_ASSETS):
        return vague[0]
    return others.columns[0] if cells.shape[1] == 2 and cells.index.has_duplicates else None


def _label_column(table: Table, key: Any, name: str) -> Any:
    columns = table.cells.columns.drop(key)
    if table.options.column is not None:
        return names.find(table.options.column, columns, table.what)
    found = names.known(columns, (names.plain(name),)) or [
        label for label in columns if names.plain(name) in names.plain(label) or len(columns) == 1
    ]
    if len(found) != 1:
        raise DataError(
            f"Cannot tell which column of {table.what} holds the {name}; it has "
            f"{listing(columns) or 'no other'}. Name it with column=."
        )
    return found[0]
