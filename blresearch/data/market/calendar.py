"""The market's bars, while other tables are joined to them."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from blresearch.arrays import Array
from blresearch.data.market.as_of import AsOf, as_of
from blresearch.data.market.bars import bar_years, bars_earlier, usual_days
from blresearch.data.market.events import Event
from blresearch.errors import DataError, within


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

    @cached_property
    def years(self) -> Array:
        """The length of each bar in years."""
        return bar_years(self.dates, self.periods_per_year)

    def note(self, date: pd.Timestamp | None, kind: str, asset: str | None, detail: str) -> None:
        """Record an event."""
        self.events.append(Event(date, kind, asset, detail))

    def note_early_end(self, dates: pd.DatetimeIndex, kind: str, what: str, fate: str) -> None:
        """Record that a series stops well before the market does."""
        if (self.dates[-1] - dates[-1]).days > 3 * usual_days(dates) + 45:
            detail = f"The last value in {what} {fate} {self.dates[-1]:%Y-%m-%d}. Update it, or set end=."
            self.note(dates[-1], kind, None, detail)

    def join(self, days: pd.DatetimeIndex, what: str, lag: int | str = 0) -> AsOf:
        """`as_of` for a table in order of date, which must start before the market ends."""
        with within(f"In {what}"):
            joined = as_of(days, self, lag)
        if joined.known[0] > self.dates[-1]:
            raise DataError(
                f"The dates in {what} start on {days[0]:%Y-%m-%d}, after the market's last, "
                f"{self.dates[-1]:%Y-%m-%d}. Using them earlier would be look-ahead: give values from the "
                f"period."
            )
        return joined
