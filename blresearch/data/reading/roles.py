"""What a table is read for, and the decimals that its cells then stand for."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.data.reading import names
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.table import Table
from blresearch.errors import DataError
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
OF_ASSETS = (PRICES, RETURNS, CAPS)
LEVELS = (PRICES, CAPS)
# The Federal Reserve's series and Yahoo's yield indexes, all quoted in percent a year.
_PERCENT_SERIES = re.compile(r"[dw]?tb\d+(wk|ms|yr)?|d?gs\d+(mo)?|dff|effr|fedfunds|sofr|irx|fvx|tnx")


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
    for at, label in enumerate(labels if role not in LEVELS else ()):
        divisor = split_heading(label).divisor
        if divisor == BASIS_POINTS or (divisor and percent is None):
            divisors[at] = divisor
    return divisors


def without_units(labels: pd.Index) -> pd.Index:
    """The assets that headings such as "SPY (%)" name."""
    headings = list(map(split_heading, labels))
    if not any(heading.divisor for heading in headings):
        return labels
    return pd.Index([heading.name or label for heading, label in zip(headings, labels, strict=True)])
