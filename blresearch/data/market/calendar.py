"""The market's bars, and the joining of other dated tables to them: as of each date, never backwards."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.data.market.bars import bars_earlier, month_ends, usual_days
from blresearch.data.market.events import Event
from blresearch.errors import DataError


@dataclass(frozen=True)
class Calendar:
    """The dates of the bars, and the events noted while tables are joined to them."""

    dates: pd.DatetimeIndex
    periods_per_year: float
    first_return: int
    events: list[Event] = field(default_factory=list)

    @property
    def opens(self) -> pd.DatetimeIndex:
        """The close before each bar."""
        return bars_earlier(self.dates, 1, self.periods_per_year)

    def note(self, date: pd.Timestamp | None, kind: str, asset: str | None, detail: str) -> None:
        """Record an event."""
        self.events.append(Event(date, kind, asset, detail))

    def note_early_end(self, dates: pd.DatetimeIndex, kind: str, what: str) -> None:
        """Record that a series stops well before the market does."""
        if (self.dates[-1] - dates[-1]).days > 3 * usual_days(dates) + 45:
            detail = (
                f"The last value in {what} is carried on to {self.dates[-1]:%Y-%m-%d}. Update it, or set "
                f"end=."
            )
            self.note(dates[-1], kind, None, detail)

    def as_of(self, table: pd.DataFrame, what: str, lag: int = 0) -> Array:
        """A new array of each column's latest value `lag` bars before each bar; NaN before its first."""
        cutoffs = self.dates
        if lag > 100 * self.periods_per_year:
            raise DataError(f"The lag of {what} is {lag:,} bars, which is over a century. Shorten it.")
        if lag:
            # By the next bar, a figure dated on the weekend that ended the month is old news.
            cutoffs = month_ends(bars_earlier(self.dates, lag, self.periods_per_year), self.periods_per_year)
        rows = table.index.searchsorted(cutoffs, "right") - 1
        if table.index[0] > self.dates[-1]:
            raise DataError(
                f"The dates in {what} start on {table.index[0]:%Y-%m-%d}, after the market's last, "
                f"{self.dates[-1]:%Y-%m-%d}. Using them earlier would be look-ahead: give values from the "
                f"period."
            )
        values = table.to_numpy()
        if values.dtype == bool:
            joined = values.take(np.maximum(rows, 0), axis=0)
            joined[rows < 0] = False
            return joined
        if np.isnan(values).any():
            values = table.ffill().to_numpy()
        joined = np.ascontiguousarray(values[np.maximum(rows, 0)])
        joined[rows < 0] = np.nan
        return joined
