"""A vendor's tables of exposures and covariances, which hold a whole matrix for each date."""

from collections.abc import Mapping
from itertools import compress
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import PlainValidator

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.io import Schema, Table, asset_column, names, numeric_columns, read, value_column
from blresearch.io.file import as_table_input
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.labelled import checked_matrix


def _as_stacked(value: object) -> object:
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


def read_matrices(source: Any, name: str, factors: list[str] | None = None) -> Matrices:
    """Rows of a date, a name and a value for each column; or of a date, two names and a value.

    With `factors` they are exposures, whose columns are those. Otherwise they are square.
    """
    if isinstance(source, pd.DataFrame | pd.Series) and source.index.nlevels > 1:
        levels = source.index.names
        source = source.rename_axis(
            [each if each and levels.count(each) == 1 else f"level {at}" for at, each in enumerate(levels)]
        )
    table = read(source, Schema(name))
    if table.parts:
        raise ConfigError(f"{table.what} is a folder. Give the {name} as one table, with a column of dates.")
    key, second, fields = _covariance_layout(table) if factors is None else _exposure_layout(table, factors)
    rows, own = table.keys(key)
    columns, others = (None, fields) if second is None else table.keys(second, assets=factors is None)
    row_labels = list(map(str, own))
    labels = factors or list(dict.fromkeys(map(names.text_of, others if second is None else [*own, *others])))
    places = _places(
        others, labels, "The factor covariance lacks {}, of {}. Add it there, or drop it.", table
    )
    if columns is None:
        if len(set(places)) < len(places):
            raise DataError(f"Some columns of {table.what} have the same name. Give each one column.")
        if missing := np.delete(labels, places).tolist():
            raise DataError(f"There is no column for the factors {listing(missing)} in {table.what}.")
        fields = [fields[at] for at in places.argsort()]
    if factors is None:
        problem = "There is a row but no column for {} in {}. Give each name both, or a row for each pair."
        rows, row_labels = _places(own, labels, problem, table)[rows], labels
    dates, days = pd.factorize(table.cells.index, sort=True)
    cells = (dates * len(row_labels) + rows) * len(labels) + (0 if columns is None else places[columns])
    order = np.argsort(cells, kind="stable")
    for at in order[1:][np.diff(cells[order]) == 0][:1]:
        raise DataError(
            f"{row_labels[rows[at]]!r} appears twice on {days[dates[at]]:%Y-%m-%d} in {table.what}. Keep one."
        )
    values, bounds = table.numbers(table.cells[fields])[0][order], np.append(0, np.bincount(dates).cumsum())
    columns = None if columns is None else places[columns[order]]
    return Matrices(table.what, days, bounds, row_labels, labels, rows[order], columns, values)


def _places(given: Any, labels: list[str], problem: str, table: Table) -> Positions:
    """The position of each name among `labels`. `problem` has a slot for unknown names and for the table."""
    places: Positions = pd.Index(labels).get_indexer(names.respell(given, labels))
    if (places < 0).any():
        raise DataError(problem.format(listing(compress(given, places < 0)), table.what))
    return places


def _covariance_layout(table: Table) -> tuple[Any, Any, list[Any]]:
    """The column that names the rows, the one that names the columns if any does, and those of values."""
    key, *rest = table.cells.columns
    is_long = len(rest) == 2 and set(map(str, rest)).isdisjoint(map(str, table.keys(key)[1]))
    return (key, rest[0], rest[1:]) if is_long else (key, None, rest)


def _exposure_layout(table: Table, factors: list[str]) -> tuple[Any, Any, list[Any]]:
    """As `_covariance_layout`. Columns of other text, such as the assets' names, are passed over."""

    def are_factors(cells: Any) -> list[bool]:
        return [name in factors for name in names.respell(cells, factors)]

    labels, numbers = table.cells.columns, numeric_columns(table)
    wide = list(labels[are_factors(labels)])
    texts = [] if wide else labels.difference(numbers, sort=False)
    naming = [label for label in texts if any(are_factors(table.column(label).dropna().unique()))][:1]
    if not wide and not naming:
        raise DataError(
            f"None of the factors {listing(factors)} is in {table.what}. Use the same names in both."
        )
    others = table.without(wide + naming)
    key = asset_column(others) or next(
        (each for each in others.cells.columns[:1] if each not in numbers), None
    )
    if key is None:
        raise DataError(
            f"No column of {table.what} names the assets. Call it 'asset', or name it with asset=."
        )
    numbers = [each for each in numbers if each not in (key, *wide) and not names.known([each], names.ASSETS)]
    return (key, None, wide + numbers) if wide else (key, naming[0], [value_column(table, numbers)])
