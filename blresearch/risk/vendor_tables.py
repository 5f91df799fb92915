"""A vendor's tables of exposures and covariances, which hold a whole matrix for each date."""

from collections.abc import Mapping
from itertools import compress
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from blresearch.arrays import Array, Positions
from blresearch.data.reading import Schema, Table, asset_column, names, numeric_columns, read, value_column
from blresearch.data.reading.file import as_table_input
from blresearch.errors import ConfigError, DataError, listing
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.labelled import checked_matrix


def _as_stacked(value: Any) -> Any:
    if (
        isinstance(value, Mapping)
        and value
        and all(isinstance(each, pd.DataFrame | pd.Series) for each in value.values())
    ):
        value = pd.concat(value)
    # pandas copies on write, so later changes to the caller's frame do not reach this one.
    return value.copy(deep=False) if isinstance(value, pd.DataFrame | pd.Series) else as_table_input(value)


StackedInput = Annotated[Any, PlainValidator(_as_stacked)]
"""A table, or a dict of frames by date."""


class Matrices(NamedTuple):
    """A labelled matrix for each of some dates, kept as the table's rows in order of date."""

    what: str
    days: pd.DatetimeIndex
    bounds: Positions
    """The rows of date i are `bounds[i]` up to `bounds[i + 1]`."""
    row_labels: list[str]
    column_labels: list[str]
    rows: Positions
    columns: Positions | None
    """For a long table, the column of each value. A wide one has a value in every column of each row."""
    values: Array

    def on(self, date: int, absent: float = np.nan) -> tuple[Positions, Array]:
        """The rows that a date has, and its matrix, with `absent` in cells that a long table leaves out."""
        part = slice(self.bounds[date], self.bounds[date + 1])
        if self.columns is None:
            return self.rows[part], self.values[part]
        rows, places = np.unique(self.rows[part], return_inverse=True)
        matrix = np.full((len(rows), len(self.column_labels)), absent)
        matrix[places, self.columns[part]] = self.values[part, 0]
        return rows, matrix

    def covariance_on(self, date: int) -> tuple[Positions, DenseCovariance]:
        """The columns that have a variance on a date, and their covariance. One triangle is enough."""
        rows, given = self.on(date)
        matrix = np.full((len(self.column_labels),) * 2, np.nan)
        matrix[rows] = given
        kept = np.flatnonzero(~np.isnan(matrix.diagonal()))
        matrix, labels = matrix.take(kept, 0).take(kept, 1), [self.column_labels[at] for at in kept.tolist()]
        matrix = np.where(np.isnan(matrix), matrix.T, matrix)
        what = f"the matrix for {self.days[date]:%Y-%m-%d} in {self.what}"
        if not len(kept) or not np.isfinite(matrix).all():
            whose = listing(compress(labels, ~np.isfinite(matrix).all(axis=1))) or "every name"
            raise DataError(f"A cell of {what} is missing or infinite for {whose}. Write 0 where it is zero.")
        return kept, checked_matrix(matrix, labels, what)


def read_covariances(value: Any, what: str) -> Matrices:
    """Rows of a date, a name and a column for each name; or of a date, two names and a value."""
    table = _open(value, what)
    labels = list(table.cells.columns)
    if len(labels) == 3 and set(map(str, labels[1:])).isdisjoint(map(str, table.keys(labels[0])[1])):
        first, second = (table.keys(label) for label in labels[:2])
        everyone = list(dict.fromkeys(map(str, [*first[1], *second[1]])))
        rows, columns = (
            pd.Index(everyone).get_indexer(list(map(str, own)))[codes] for codes, own in (first, second)
        )
        return _by_date(table, everyone, everyone, rows, columns, labels[2:])
    codes, own = table.keys(labels[0])
    everyone = [names.text_of(label) for label in labels[1:]]
    if len(set(everyone)) < len(everyone):
        raise DataError(f"Some columns of {table.what} have the same name. Give each one column.")
    places = pd.Index(everyone).get_indexer(names.respell(own, everyone))
    if (places < 0).any():
        raise DataError(
            f"There is a row but no column for {listing(own[places < 0])} in {table.what}. "
            "Give a date, a name and a column for each name, or a date, two names and their covariance."
        )
    return _by_date(table, everyone, everyone, places[codes], None, labels[1:])


def read_exposures(value: Any, what: str, factors: list[str]) -> Matrices:
    """Rows of a date, an asset and a column for each factor; or of a date, asset, factor and value."""
    table = _open(value, what)
    labels = list(table.cells.columns)
    spelt = dict(zip(labels, names.respell(labels, factors), strict=True))
    wide = [label for label in labels if spelt[label] in factors]
    others = table.cells.drop(columns=wide)
    numbers = numeric_columns(table.with_cells(others))
    naming = [
        label
        for label in others
        if not wide and label not in numbers and _names_factors(table, label, factors)
    ]
    if not wide and not naming:
        raise DataError(
            f"None of the factors {listing(factors)} is in {table.what}. Use the same names in both."
        )
    others = others.drop(columns=naming[:1])
    asset = asset_column(table.with_cells(others)) if others.shape[1] else None
    if asset is None and (not others.shape[1] or others.columns[0] in numbers):
        raise DataError(
            f"No column of {table.what} names the assets. Call it 'asset', or name it with asset=."
        )
    asset = others.columns[0] if asset is None else asset
    rows, assets = table.keys(asset)
    numbers = [label for label in numbers if label != asset and not names.known([label], names.ASSETS)]
    if wide:
        _check_factors([*map(spelt.get, wide), *map(str, numbers)], factors, table.what)
        ordered = sorted(wide, key=lambda label: factors.index(spelt[label]))
        return _by_date(table, list(map(str, assets)), factors, rows, None, ordered)
    codes, own = table.keys(naming[0], assets=False)
    _check_factors([*factors, *(own_names := names.respell(own, factors))], factors, table.what)
    columns, field = (
        pd.Index(factors).get_indexer(own_names)[codes],
        value_column(table, numbers),
    )
    return _by_date(table, list(map(str, assets)), factors, rows, columns, [field])


def _names_factors(table: Table, label: Any, factors: list[str]) -> bool:
    return not set(names.respell(table.column(label).dropna().unique(), factors)).isdisjoint(factors)


def _check_factors(given: list[Any], factors: list[str], what: str) -> None:
    if unknown := [name for name in given if name not in factors]:
        raise DataError(
            f"The factor covariance lacks {listing(unknown)}, of {what}. Add it there, or drop it."
        )
    if missing := [name for name in factors if name not in given]:
        raise DataError(f"There is no column for the factors {listing(missing)} in {what}.")


def _open(value: Any, what: str) -> Table:
    if isinstance(value, pd.DataFrame | pd.Series) and value.index.nlevels > 1:
        levels = enumerate(value.index.names)
        value = value.rename_axis(
            [
                f"level {at}" if name is None or value.index.names.count(name) > 1 else name
                for at, name in levels
            ]
        )
    table = read(value, Schema(what))
    if table.parts:
        raise ConfigError(f"{table.what} is a folder. Give the {what} as one table, with a column of dates.")
    return table


def _by_date(
    table: Table,
    row_labels: list[str],
    column_labels: list[str],
    rows: Positions,
    columns: Positions | None,
    fields: list[Any],
) -> Matrices:
    dates, days = pd.factorize(table.cells.index, sort=True)
    cells = dates * len(row_labels) + rows
    cells = cells if columns is None else cells * len(column_labels) + columns
    order = np.argsort(cells, kind="stable")
    if len(repeated := order[1:][np.diff(cells[order]) == 0]):
        at = repeated[0]
        raise DataError(
            f"{row_labels[rows[at]]!r} appears twice on {days[dates[at]]:%Y-%m-%d} in {table.what}. Keep one."
        )
    values = table.numbers(table.cells[fields])[0].take(order, axis=0)
    bounds = np.append(0, np.bincount(dates).cumsum())
    return Matrices(
        table.what,
        days,
        bounds,
        row_labels,
        column_labels,
        rows[order],
        None if columns is None else columns[order],
        values,
    )
