"""The market's bars, and the joining of other dated tables to them: as of each date, never backwards."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Positions
from blresearch.data.market.bars import bar_years, bars_earlier, month_ends, usual_days
from blresearch.data.market.dated import Dated
from blresearch.data.market.events import Event
from blresearch.errors import DataError
from blresearch.spans import is_daily, split, to_bars

_LAST_DAYS = 4  # A weekend and a holiday can put a month's last bar this many days before its end.


def known_dates(days: pd.DatetimeIndex, bars: pd.DatetimeIndex, periods_per_year: float) -> pd.DatetimeIndex:
    """A table's sorted dates, with each month's end moved back to the last bar before the market closed.

    A monthly figure labelled Sunday the 31st is that of Friday the 29th. A date is moved only if the table
    has none earlier in that month, so a daily series that has a real value for the Sunday keeps it there.
    """
    own, closes = (each.to_numpy().astype("datetime64[D]") for each in (days, bars))
    months = own.astype("datetime64[M]")
    monthly = own - own[own.searchsorted(months.astype(own.dtype))] <= np.timedelta64(_LAST_DAYS, "D")
    rows = closes.searchsorted(own, "right") - 1
    last = closes[np.maximum(rows, 0)]
    weekdays = np.busday_count(last + 1, own + 1)
    # Daily bars show by themselves that a weekday was a holiday. Monthly bars are allowed one.
    closed = weekdays <= (periods_per_year <= 12)
    if is_daily(periods_per_year):
        closed |= rows < len(closes) - 1
    near = (rows >= 0) & (own - last <= np.timedelta64(_LAST_DAYS, "D"))
    moved = np.where(days.is_month_end & monthly & near & closed, last, own)
    # Any date between the bar and the month's end goes with it, which keeps the order.
    return pd.DatetimeIndex(np.minimum.accumulate(moved[::-1])[::-1].astype("datetime64[us]"))


def private(values: Any) -> Any:
    """An array that no caller can change: `values` itself if its memory is read-only, else a copy."""
    root = values
    while isinstance(root.base, np.ndarray):
        root = root.base
    frozen = root.base is None and not root.flags.writeable
    return values if frozen and values.flags.c_contiguous else np.array(values, order="C")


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

    def known(self, days: pd.DatetimeIndex) -> pd.DatetimeIndex:
        """See `known_dates`."""
        return known_dates(days, self.dates, self.periods_per_year)

    def cutoffs(self, what: str, span: int | str = 0) -> pd.DatetimeIndex:
        """For each bar, the latest date whose values are known by then, if publishing takes `span`."""
        lag = to_bars(span, self.periods_per_year)
        if lag > 100 * self.periods_per_year:
            raise DataError(f"The lag of {what} is {lag:,} bars, which is over a century. Shorten it.")
        if not lag:
            return self.dates
        count, unit = (lag, "d") if isinstance(span, int) else split(span)
        months = count * {"m": 1, "y": 12}.get(unit, 0)
        if self.periods_per_year > 12 and months >= 1 and months == int(months):
            # Months differ in their bars, and a month-end figure that misses a month's last bar waits long.
            closing = self.dates.isin(self.known((self.dates + pd.offsets.MonthEnd(0)).unique()))
            earlier = self.dates - pd.DateOffset(months=int(months))
            return earlier.where(~closing, earlier + pd.offsets.MonthEnd(0))
        # By the next bar, a figure dated on the weekend that ended the month is old news.
        return month_ends(bars_earlier(self.dates, lag, self.periods_per_year), self.periods_per_year)

    def latest(self, days: pd.DatetimeIndex, what: str, lag: int | str = 0) -> Positions:
        """For each bar, the position of the last of `days` that is known by then; -1 before the first."""
        known = self.known(days)
        if known[0] > self.dates[-1]:
            raise DataError(
                f"The dates in {what} start on {days[0]:%Y-%m-%d}, after the market's last, "
                f"{self.dates[-1]:%Y-%m-%d}. Using them earlier would be look-ahead: give values from the "
                f"period."
            )
        return known.searchsorted(self.cutoffs(what, lag), "right") - 1

    def as_of(self, table: pd.DataFrame, what: str, blank: Any = np.nan) -> Dated:
        """The latest row of `table` on each bar, and `blank` before its first."""
        return on_bars(table.to_numpy(), self.latest(table.index, what), blank)


def on_bars(values: Any, latest: Positions, blank: Any = np.nan, changes: Any = None) -> Dated:
    """The row `latest` of `values` on each bar. A row is stored anew on the bars `changes`, if given."""
    fresh = np.diff(latest, prepend=-2) > 0
    if changes is not None:
        fresh[changes] = True
    used = latest[fresh]
    if changes is None and used[0] >= 0 and used[-1] - used[0] == len(used) - 1:
        kept = private(values[used[0] : used[-1] + 1])
    else:
        kept = np.ascontiguousarray(values[np.maximum(used, 0)])
        kept[used < 0] = blank
    return Dated(kept, fresh.cumsum() - 1)
