"""Caps, signals, membership and delisting returns, aligned to the market's bars and assets."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask
from blresearch.assets import Assets
from blresearch.data.market.bars import month_ends
from blresearch.data.market.calendar import Calendar
from blresearch.data.reading import layout, names, units
from blresearch.data.reading.dates import UndatedError, may_be_date
from blresearch.data.reading.loading import load
from blresearch.data.reading.members import load_members
from blresearch.errors import DataError

_DELISTING = layout.RETURNS._replace(
    name="delisting returns", fields=("dlret", "delret", "delistingreturn", "return")
)


def _is_undated(value: Any) -> bool:
    """Whether `value` gives one number for each asset, with no date."""
    if isinstance(value, pd.Series):
        index = value.index
        return index.nlevels == 1 and len(index) > 0 and not _holds_days(index)
    return isinstance(value, Mapping) and "path" not in value


def _holds_days(index: pd.Index) -> bool:
    # Five digits are more often an identifier than a spreadsheet's day number.
    texts = [str(label) for label in index[:20]]
    return all(may_be_date(text) and len(text) != 5 for text in texts)


@dataclass(frozen=True)
class Aligner:
    """Lays tables over the market's bars and assets."""

    calendar: Calendar
    assets: Assets
    everything: Assets
    """The assets before any were selected. A name outside these is an error."""

    def _by_asset(self, table: pd.DataFrame, what: str, fill: Any = np.nan) -> pd.DataFrame:
        if table.columns.equals(self.assets.index):
            return table
        spelt = names.respell(table.columns, self.everything.names)
        self.everything.locate(spelt, what)
        return table.set_axis(spelt, axis=1).reindex(columns=self.assets.names, fill_value=fill)

    def caps(self, value: Any, lag: int) -> Array:
        """The latest cap of each asset that was published by each bar."""
        remedy = (
            "One set of caps for every date would put today's winners into the past, which is look-ahead. "
            "Give a table of date by asset; or, if constant weights are meant, use the prior FixedWeights."
        )
        if _is_undated(value):
            raise DataError(f"The caps have no dates. {remedy}")
        try:
            table, what, _ = load(value, "the caps", layout.CAPS)
        except UndatedError as error:
            raise DataError(f"{error} {remedy}") from None
        if units.extremes(table, what)[0] < 0:
            raise DataError(
                f"A cap in {what} is negative: {units.first_cell(table, table.to_numpy() < 0)}. Correct it."
            )
        table = self._by_asset(table, what)
        self.calendar.note_early_end(table.index, "stale_caps", what)
        if len(table) > 12 and all(table.iloc[0].equals(table.iloc[at]) for at in (len(table) // 2, -1)):
            self.calendar.note(None, "constant_caps", None, f"The values in {what} never change. {remedy}")
        return self.calendar.as_of(table, what, lag)

    def signal(self, name: str, value: Any, lag: int) -> tuple[Array, pd.Index]:
        """A signal and its columns: the market's assets if it names any of them, else its own."""
        what = f"the signal {name!r}"
        if _is_undated(value):
            raise DataError(
                f"There are no dates in {what}, which would be look-ahead. Date each value by when it was "
                f"known."
            )
        if isinstance(value, pd.Series) and value.name is None:
            value = value.rename(name)
        table, source, _ = load(value, what)
        infinite = np.isinf(table.to_numpy())
        if infinite.any():  # Ratios divide by zero now and then.
            detail = f"Infinite values in {what} count as missing: {units.first_cell(table, infinite)}."
            self.calendar.note(table.index[infinite.any(axis=1)][0], "infinite_signal", None, detail)
            table = table.mask(infinite)
        units.extremes(table, source)
        self.calendar.note_early_end(table.index, "stale_signal", what)
        columns = table.columns.rename(None)
        if any(label in self.everything for label in names.respell(columns, self.everything.names)):
            table, columns = self._by_asset(table, what), self.assets.index
        elif len(columns) == len(self.everything) > 6:
            detail = (
                f"No column of {what} names an asset (its first is {str(columns[0])!r}), so it is kept as "
                "market-wide series. If it is meant per asset, label it as the prices are."
            )
            self.calendar.note(None, "unmatched_signal", None, detail)
        return self.calendar.as_of(table, source, lag), columns

    def members(self, value: Any) -> Mask:
        """Whether each asset is in the universe on each bar. None is, before the first date given."""
        if _is_undated(value) or isinstance(value, list | tuple | set):
            raise DataError(
                "The members have no dates. Give a table of date by asset, or each asset's start and end. "
                "To keep a fixed list, use assets=."
            )
        table = self._by_asset(load_members(value, "the members"), "the members", False)
        members = self.calendar.as_of(table, "the members").astype(bool, copy=False)
        if not members.any():
            raise DataError("No asset is a member on any of the market's dates. Check the dates in members=.")
        return members

    def delisting_returns(self, value: Any, delisted: Mask, max_gap: int) -> Array:
        """The return of each of the `delisted` cells, in row order."""
        rows, columns = np.nonzero(delisted)
        what = "delisting_returns"
        if isinstance(value, Real):
            given = np.full(len(self.assets), float(value))
        elif _is_undated(value):
            given = self.everything.vector(value, what, 0.0)[self.everything.locate(self.assets.names, what)]
        else:
            table, what, _ = load(value, what, _DELISTING)
            table = self._by_asset(table, what)
            _check_losses(table.stack().dropna().to_numpy(), what)
            return self._dated(table, delisted, max_gap, what)[rows, columns]
        _check_losses(given, what)
        return given[columns]

    def _dated(self, table: pd.DataFrame, delisted: Mask, max_gap: int, what: str) -> Array:
        """Each value on the bar that delists its asset. Its date may run from the last price to then."""
        dates, values = self.calendar.dates, table.to_numpy()
        closes = month_ends(dates, self.calendar.periods_per_year)
        placed = np.zeros(delisted.shape)
        for at, asset in zip(*np.nonzero(values == values), strict=True):
            day = table.index[at]
            row = int(closes.searchsorted(day))
            found = np.flatnonzero(delisted[row : row + max_gap + 2, asset])
            if len(found) and day >= dates[0]:
                placed[row + found[0], asset] = values[at, asset]
            elif day > dates[0] and row + max_gap + 2 <= len(dates):
                raise DataError(
                    f"In {what}, {self.assets.names[asset]!r} has a return on {day:%Y-%m-%d}, but its "
                    f"prices do not stop then. Date it on the last price or within {max_gap + 1} bars "
                    f"after, or give it by asset."
                )
        return placed


def _check_losses(values: Array, what: str) -> None:
    for value in values[~np.isfinite(values) | (values < -1)][:1]:
        raise DataError(
            f"A return in {what} is {value:g}. Give decimals, no lower than -1: -0.3 is a loss of 30%."
        )
