"""Which rows are bars: the period that is kept, the rows that count, and how many make a year."""

from contextlib import suppress

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.core.components.fields import first_day, last_day
from blresearch.core.errors import ConfigError, DataError
from blresearch.core.spans import is_daily

_SPACINGS = ((5, 10, 52), (13, 16, 26), (25, 35, 12), (80, 100, 4), (170, 195, 2), (350, 380, 1))
# Longer than any exchange holiday. After this, the assets that still trade are the market.
_LONGEST_CLOSURE = np.timedelta64(10, "D")
_YEAR = 365.25
_FEWEST_DATES = 12  # That show a frequency.


def usual_days(dates: pd.DatetimeIndex) -> float:
    """The median distance between dates."""
    return float(np.median(np.diff(dates.to_numpy()) / np.timedelta64(1, "D"))) if len(dates) > 1 else np.inf


def infer_periods_per_year(dates: pd.DatetimeIndex) -> float:
    """252, 312, 365, 52, 26, 12, 4, 2 or 1, from the usual distance between dates."""
    days = usual_days(dates)
    if days <= 2 or (days <= 4 and len(dates) <= 3):
        weekdays = np.bincount(dates.day_of_week, minlength=7)
        open_days = np.count_nonzero(weekdays >= max(len(dates) // 10, 1))
        return 365 if open_days == 7 else 312 if open_days == 6 and len(dates) >= 20 else 252
    for shortest, longest, periods in _SPACINGS:
        if shortest <= days <= longest:
            return periods
    raise DataError(
        f"The dates are usually {days:g} days apart, which fits no calendar. Give periods_per_year=."
    )


def check_one_frequency(dates: pd.DatetimeIndex, periods_per_year: float, what: str) -> None:
    """Refuse early dates of another frequency, whose annual figures the later ones would change."""
    count = _FEWEST_DATES
    while count < len(dates):
        early = periods_per_year
        with suppress(DataError):  # Dates that fit no calendar had no reading to change.
            early = infer_periods_per_year(dates[:count])
        # A few stray weekends say little, and exchanges that opened on Saturdays have since stopped.
        settled = count >= 4 * _FEWEST_DATES or not (is_daily(early) and is_daily(periods_per_year))
        if settled and not 0.8 < early / periods_per_year < 1.25:
            raise DataError(
                f"There are {early:g} bars a year in {what} up to {dates[count - 1]:%Y-%m-%d}, and "
                f"{periods_per_year:g} in most of the rest. Keep one frequency with start= or end=, "
                "resample, or give periods_per_year=."
            )
        count *= 2


def one_row_a_period(frame: pd.DataFrame, what: str) -> pd.DataFrame:
    """Monthly or weekly series that end a period on different days, joined on the latest of those days.

    The first three periods settle whether they are such. A period in which an asset has two values stays.
    """
    for period, name, leeway in (("M", "month", 4), ("W", "week", 2)):
        periods = frame.index.to_period(period)
        # The first rows are enough to turn away finer data, which is nearly all of the large tables.
        if not periods.has_duplicates or not _single_periods(frame.iloc[:64], periods[:64]).iloc[:3].all():
            continue
        single = _single_periods(frame, periods)
        filled = frame.notna().any(axis=1).to_numpy() & periods.isin(single.index[single])
        groups, days = frame[filled].groupby(periods[filled]), frame.index[filled].to_series()
        if not 3 <= groups.ngroups < len(days) or not single.iloc[:3].all():
            continue
        first, last = (days.groupby(periods[filled]).agg(end) for end in ("min", "max"))
        if (apart := (last - first).dt.days > leeway).mean() > 0.25 and apart.sum() > 2:
            one, other = first[apart].iloc[0], last[apart].iloc[0]
            raise DataError(
                f"In {what}, {str(frame.loc[one].first_valid_index())!r} is dated {one:%Y-%m-%d} and "
                f"{str(frame.loc[other].first_valid_index())!r} {other:%Y-%m-%d}, and so on. "
                f"Date every asset by the close of its {name}."
            )
        joined = groups.first().set_axis(pd.DatetimeIndex(last, name="date"))
        left = (periods < single.index[0]) | periods.isin(single.index[~single])
        return pd.concat([frame[left], joined]).sort_index()
    return frame


def _single_periods(frame: pd.DataFrame, periods: pd.PeriodIndex) -> pd.Series:
    """For each period that has any value, whether no asset has two."""
    most = frame.notna().groupby(periods).sum().max(axis=1)
    return most[most > 0] == 1


def find_bars(dates: pd.DatetimeIndex, quoted: Mask) -> Mask:
    """False on rows where most live assets have no price, such as weekends added by one asset."""
    counts = np.count_nonzero(quoted, axis=1)
    keep = counts > 0
    days, weekend = dates.to_numpy(), dates.day_of_week >= 5
    for row in np.flatnonzero(keep & (2 * counts <= np.maximum.accumulate(counts))):
        last = row - 1
        while last >= 0 and not keep[last]:
            last -= 1
        if last < 0 or days[row] - days[last] > _LONGEST_CLOSURE:
            continue
        missing = np.count_nonzero(quoted[last] & ~quoted[row])
        keep[row] = missing < counts[row] or (missing == counts[row] and not weekend[row])
    return keep


def month_ends(dates: pd.DatetimeIndex, periods_per_year: float) -> pd.DatetimeIndex:
    """Monthly or coarser dates, with each last trading day moved to the end of its calendar month."""
    if periods_per_year > 12:
        return dates
    ends = dates + pd.offsets.MonthEnd(0)
    return dates.where(ends - dates > pd.Timedelta(days=4), ends)


def bars_earlier(dates: pd.DatetimeIndex, bars: int, periods_per_year: float) -> pd.DatetimeIndex:
    """The date that lies `bars` before each one. Before the first, the calendar is continued backwards."""
    first, steps = dates[0], np.arange(bars, 0, -1)[: len(dates)]
    if periods_per_year in (1, 2, 4, 12):
        before = pd.DatetimeIndex(
            [first - pd.DateOffset(months=int(12 * n / periods_per_year)) for n in steps]
        )
        if month_ends(dates[:1], periods_per_year)[0].is_month_end:
            before += pd.offsets.MonthEnd(0)
    else:
        days = 7 if periods_per_year == 52 else 365 / periods_per_year
        before = first - pd.to_timedelta(np.ceil(steps * days), unit="D")
    return before.as_unit("us").append(dates[: max(len(dates) - bars, 0)])


def bar_years(dates: pd.DatetimeIndex, periods_per_year: float) -> Array:
    """The length of each bar in years.

    Dates that are plainly not those of `periods_per_year`, such as row numbers made into days, are ignored.
    """
    if not 0.3 < usual_days(dates) * periods_per_year / _YEAR < 2:
        return np.full(len(dates), 1 / periods_per_year)
    return calendar_years(dates, periods_per_year)


def calendar_years(dates: pd.DatetimeIndex, periods_per_year: float) -> Array:
    """The years since the date before: by calendar days, or in twelfths for a bar that spans whole months."""
    years = (dates - bars_earlier(dates, 1, periods_per_year)).days.to_numpy() / _YEAR
    if periods_per_year > 12:
        return years
    months = np.maximum(np.round(12 * years), 1)
    return np.where(np.abs(years - months / 12) * _YEAR < 6, months / 12, years)


def check_period(start: str | None, end: str | None) -> None:
    """Refuse a period that ends before it starts."""
    if start and end and first_day(start) > last_day(end):
        raise ConfigError(f"start ({start}) is after end ({end}). Swap them.")


def between(table: pd.DataFrame | pd.Series, start: str | None, end: str | None) -> pd.DataFrame | pd.Series:
    """The rows from the first day of `start` to the last day of `end`."""
    return table.loc[first_day(start) if start else None : last_day(end) if end else None]


def dates_of(table: pd.DataFrame | pd.Series) -> str:
    """The first and last date of a table, for a message."""
    return f"{table.index[0]:%Y-%m-%d} to {table.index[-1]:%Y-%m-%d}"


def compound_into_bars(returns: Array, bars: Mask) -> Array:
    """Returns on the rows that are bars. A move on another row joins the asset's next return."""
    kept = returns[bars]
    affected = np.flatnonzero(~np.isnan(returns[~bars]).all(axis=0))
    pending, bar = np.zeros(len(affected)), 0
    for is_bar, moves in zip(bars, returns[:, affected], strict=True) if len(affected) else ():
        joined = pending + moves + pending * moves
        if is_bar:
            kept[bar, affected], bar = joined, bar + 1
        pending = np.where(np.isnan(moves), pending, 0.0 if is_bar else joined)
    return kept
