"""The one join of dated rows to a market's bars: as of each date, after a lag, and for a life."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, within
from blresearch.core.spans import is_daily, split, to_bars
from blresearch.io.names import respell
from blresearch.market.bars import bar_years, bars_earlier, month_ends, usual_days
from blresearch.market.panel import Dated, Event, Panel, immutable_or_copy

_LAST_DAYS = np.timedelta64(4, "D")  # A weekend and a holiday can put a month's last bar so far from its end.
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True, eq=False)
class AsOf:
    """When each dated row holds: on the bars from `start` up to, but not including, `stop`."""

    known: pd.DatetimeIndex
    """The day that each row counts as: its own, or the month's last bar for a month's end."""
    start: Positions
    """The first bar on which each row is published; the number of bars if none is."""
    stop: Positions
    """The first bar on which each row is too old; the number of bars if none is."""
    bars: int

    @cached_property
    def rows(self) -> Positions:
        """For each bar, the latest row that is published; -1 if none is, or if that row is too old.

        The rows must be in order of date.
        """
        bars = np.arange(self.bars)
        latest = self.start.searchsorted(bars, "right") - 1
        return np.where(bars < np.append(self.stop, 0)[latest], latest, -1)

    def take(self, values: np.ndarray, blank: object = np.nan, changes: Sequence[int] = ()) -> Dated:
        """The row of `values` that holds on each bar, or else `blank`.

        Bars share a stored row until the next one holds, or until a bar in `changes`.
        """
        fresh = np.diff(self.rows, prepend=-2) != 0
        fresh[list(changes)] = True
        used = self.rows[fresh]
        if not changes and used[0] >= 0 and (np.diff(used) == 1).all():
            kept = immutable_or_copy(values[used[0] : used[-1] + 1])
        else:
            kept = np.ascontiguousarray(values[np.maximum(used, 0)])
            kept[used < 0] = blank
        return Dated(kept, fresh.cumsum() - 1)


def as_of(
    days: pd.DatetimeIndex,
    market: "Panel | Calendar",
    lag: int | str = 0,
    life: int | str | Sequence[int | str | None] | None = None,
) -> AsOf:
    """Join dated rows to a market's bars, so that no bar sees a row from after its close.

    Parameters
    ----------
    days
        The date of each row, in any order. Dates may repeat.
    market
        Its `dates` and `periods_per_year` are used.
    lag
        The span from a row's date to its publication.
    life
        The span for which a row holds, from its first bar: one for all rows, or one for each. None is for
        ever. On daily bars, whole months and years are calendar ones, for `lag` too.
    """
    codes, distinct = pd.factorize(days, sort=True)
    known = known_dates(distinct, market.dates, market.periods_per_year)[codes]
    seen = cutoffs(market, lag)
    start, stop = seen.searchsorted(known), np.full(len(days), len(seen))
    lives = [life] if isinstance(life, int | str | None) else life
    which, spans = pd.factorize(pd.Index(lives, dtype=object))
    for code, span in enumerate(spans):
        own = np.broadcast_to(which == code, len(days))
        if is_daily(market.periods_per_year) and (months := _whole_months(span)):
            stop[own] = seen.searchsorted(known[own] + pd.DateOffset(months=months))
        else:
            # A row from before the market has aged already. Months are a little short of a twelfth at times.
            years = np.maximum((seen[0] - known[own]) / _DAY, 0) / 365.25
            aged = np.floor(years * market.periods_per_year + 0.15)
            stop[own] = start[own] + to_bars(span, market.periods_per_year) - aged
    return AsOf(known, start, np.clip(stop, start, len(seen)), len(seen))


def cutoffs(market: "Panel | Calendar", lag: int | str) -> pd.DatetimeIndex:
    """For each bar, the latest date whose values are known by then, if publishing takes `lag`."""
    dates, periods = market.dates, market.periods_per_year
    bars = to_bars(lag, periods)
    if bars > 100 * periods:
        raise DataError(f"A lag of {bars:,} bars is over a century. Shorten it.")
    if not bars:
        return dates
    if periods > 12 and (months := _whole_months(lag)):
        # Months differ in their bars, and a month-end figure that misses a month's last bar waits long.
        closing = dates.isin(known_dates((dates + pd.offsets.MonthEnd(0)).unique(), dates, periods))
        earlier = dates - pd.DateOffset(months=months)
        return earlier.where(~closing, earlier + pd.offsets.MonthEnd(0))
    # By the next bar, a figure dated on the weekend that ended the month is old news.
    return month_ends(bars_earlier(dates, bars, periods), periods)


def _whole_months(span: int | str) -> int:
    """The months in a span such as "6m" or "1y"; 0 for any other."""
    count, unit = split(span) if isinstance(span, str) else (0, "d")
    months = count * {"m": 1, "y": 12}.get(unit, 0)
    return int(months) if months % 1 == 0 else 0


def known_dates(days: pd.DatetimeIndex, bars: pd.DatetimeIndex, periods_per_year: float) -> pd.DatetimeIndex:
    """A table's sorted dates, with each month's end moved back to the last bar before the market closed.

    A monthly figure labelled Sunday the 31st is that of Friday the 29th. A date is moved only if the table
    has none earlier in that month, so a daily series that has a real value for the Sunday keeps it there.
    """
    own, closes = (each.to_numpy().astype("datetime64[D]") for each in (days, bars))
    months = own.astype("datetime64[M]")
    monthly = own - own[own.searchsorted(months.astype(own.dtype))] <= _LAST_DAYS
    rows = closes.searchsorted(own, "right") - 1
    last = closes[np.maximum(rows, 0)]
    weekdays = np.busday_count(last + _DAY, own + _DAY)
    # Daily bars show by themselves that a weekday was a holiday. Monthly bars are allowed one.
    closed = weekdays <= (periods_per_year <= 12)
    if is_daily(periods_per_year):
        closed |= rows < len(closes) - 1
    near = (rows >= 0) & (own - last <= _LAST_DAYS)
    moved = np.where(days.is_month_end & monthly & near & closed, last, own)
    # Any date between the bar and the month's end goes with it, which keeps the order.
    return pd.DatetimeIndex(np.minimum.accumulate(moved[::-1])[::-1].astype("datetime64[us]"))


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


@dataclass(frozen=True, kw_only=True)
class Axes(Calendar):
    """A market's bars and assets, which its other tables are aligned to."""

    assets: Assets
    everything: Assets
    """The assets before any were selected. A name outside these is an error."""

    def by_asset(self, table: pd.DataFrame, what: str, fill: object = np.nan) -> pd.DataFrame:
        """`table` with a column for each of `assets`, in their order."""
        if table.columns.equals(self.assets.index):
            return table
        spelt = respell(table.columns, self.everything.names)
        self.everything.locate(spelt, what)
        return table.set_axis(spelt, axis=1).reindex(columns=self.assets.names, fill_value=fill)
