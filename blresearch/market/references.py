"""What returns are measured against, cash and an index, from series on any calendar to the market's bars."""

from contextlib import suppress
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.core.errors import DataError, listing, within
from blresearch.core.spans import is_daily
from blresearch.io import File, Schema, load, read_prices, read_returns, units
from blresearch.io.numbers import is_number
from blresearch.io.table import RATES, RETURNS
from blresearch.market.as_of import Calendar, as_of
from blresearch.market.bars import bars_earlier, usual_days

_NARROW = "Give a longer series, or narrow the market with start= and end=."

_LEAST_LEVEL = 2  # Lower values could be one plus the return.
_MOST_DAYS_SHORT = 1  # An index may keep a holiday on the study's first or last bar.


def _cash_series(value: object, what: str, schema: Schema) -> tuple[pd.Series, str, bool]:
    if isinstance(value, str) and is_number(value):
        raise DataError(f"{what} is the text {value!r}. Give a number, such as 0.02 for 2%.")
    frame, what, stated, *_ = load(value, replace(schema, name=what))
    if frame.shape[1] > 1:
        found = f"there are {listing(frame.columns)} in {what}"
        raise DataError(f"Cash needs one series, and {found}. Choose one with column=.")
    units.extremes(frame, what)
    return frame.iloc[:, 0].dropna(), what, stated


def _constant(value: Real, what: str) -> float:
    if isinstance(value, bool) or not np.isfinite(float(value)):
        raise DataError(f"{what} is {value}. Give a number, such as 0.02, or a dated series.")
    return float(value)


def cash_from_rate(
    value: object, calendar: Calendar, guess: bool, what: str = "cash_rate"
) -> tuple[Array, Array]:
    """Cash's return on each bar and its annual rate at each close. A rate dated t is earned after t."""
    dates, periods, stated = calendar.dates, calendar.periods_per_year, False
    if isinstance(value, Real | None):
        rates = np.full(len(dates) + 1, 0.0 if value is None else _constant(value, what))
    else:
        series, what, stated = _cash_series(value, what, RATES)
        joined = as_of(series.index, calendar)
        rows = np.append(joined.known.searchsorted(calendar.opens[0], "right") - 1, joined.rows)
        if joined.start[0] > 0:
            raise DataError(
                f"The rates in {what} start on {series.index[0]:%Y-%m-%d}, after the market's first date, "
                f"{dates[0]:%Y-%m-%d}. {_NARROW}"
            )
        rates = series.to_numpy()[np.maximum(rows, 0)]
        calendar.note_early_end(series.index, "stale_cash_rate", what, "is carried on to")
    if is_daily(periods) and len(dates) > 5 * periods and 0 < rates.max() < units.MOST_RATE / periods:
        detail = f"The rate in {what} never passes {rates.max():.3%} a year."
        calendar.note(None, "low_cash_rate", None, f"{detail} If it is per bar, give it as cash_returns=.")
    if guess and not stated:
        units.check_rates(rates, what)
    return rates[:-1] * calendar.years, rates[1:]


def cash_from_returns(value: object, calendar: Calendar, guess: bool) -> tuple[Array, Array]:
    """As `cash_from_rate`. Returns of the bars' own length are matched by period; finer ones compound."""
    what, stated = "cash_returns", False
    if isinstance(value, Real):
        cash = np.full(len(calendar.dates), _constant(value, what))
    else:
        series, what, stated = _cash_series(value, what, RETURNS)
        cash = _per_bar(series, calendar, what, "cash", ", or an annual rate as cash_rate=")
    annual = float(np.quantile(np.abs(cash), 0.9)) * calendar.periods_per_year
    if cash.min() <= -1 or (guess and not stated and annual > units.MOST_RATE):
        raise DataError(
            f"The cash returns in {what} come to {annual:.0%} a year. They must be decimals per bar: give an "
            f"annual rate as cash_rate=, and read percent with percent=True.{units.IF_MEANT}"
        )
    # Some daily series pay for the weekend on Monday and others spread it. Over whole weeks they agree.
    bars, first = 20 if is_daily(calendar.periods_per_year) else 1, calendar.first_return
    earned, years = (
        np.convolve(each[first:], np.ones(bars))[: len(cash) - first] for each in (cash, calendar.years)
    )
    return cash, np.concatenate([np.zeros(first), earned / years])


def _per_bar(series: pd.Series, calendar: Calendar, what: str, kind: str, instead: str = "") -> Array:
    """Returns on any calendar, for each bar. Errors call them `kind` returns, and may offer `instead`."""
    dates, first = calendar.dates, calendar.first_return
    own = series.reindex(dates).to_numpy()
    inside = series.loc[dates[0] : dates[-1]]
    step, bar = usual_days(series.index), usual_days(dates)
    if not np.isnan(own[first:]).any() and len(inside) <= len(dates) and step > bar / 2:
        return np.concatenate([np.zeros(first), own[first:]])
    if len(series) > 1 and step > 1.5 * bar + 1:
        raise DataError(
            f"The {kind} returns in {what} are {step:g} days apart, and the bars {bar:g}. Give returns as "
            f"fine as the bars{instead}."
        )
    days, closes, opens = series.index, dates, calendar.opens
    if step > 4:
        # A weekly or longer return belongs to its period, on whichever day of it the vendor dates it.
        period = "W" if step < 20 else "M" if step < 45 else "Q" if step < 250 else "Y"
        if step > bar / 2 or period != "W":
            days, closes = (
                each.to_period(period).end_time.normalize().as_unit("us") for each in (days, dates)
            )
            opens = bars_earlier(closes, 1, calendar.periods_per_year)
    starts, stops = days.searchsorted(opens, "right"), days.searchsorted(closes, "right")
    # Daily series keep different holidays, so a few days without a return are no gap.
    slack = pd.Timedelta(days=step / 2 if 20 < step < 400 else 7)
    latest = days[np.maximum(stops - 1, 0)]
    starts_late = days[0] - opens > slack + pd.Timedelta(days=min(step, 400))
    lacking = (stops == 0) | (closes - latest > slack) | starts_late
    if step > 4:
        lacking |= stops == starts
    if lacking[first:].any():
        missing = dates[first:][lacking[first:]].strftime("%Y-%m-%d")
        raise DataError(f"There is no {kind} return in {what} for {listing(missing, most=3)}. {_NARROW}")
    values = series.to_numpy()
    returns = np.where(stops > starts, values[np.maximum(stops - 1, 0)], 0.0)
    for row in np.flatnonzero(stops > starts + 1):
        returns[row] = np.prod(1 + values[starts[row] : stops[row]]) - 1
    returns[:first] = 0.0
    return returns


class MarketIndex(NamedTuple):
    """An index's name, and its return on each bar after a study's first trade."""

    name: str
    returns: Array


class IndexSeries(NamedTuple):
    """An index's returns on its own calendar. Errors call it `what`."""

    name: str
    what: str
    returns: pd.Series

    @classmethod
    def read(cls, source: object) -> "IndexSeries":
        """From the returns or the levels in a Series, a frame or a `File`."""
        frame, what = _index_returns(source), source.path.name if isinstance(source, File) else "the index"
        if frame.shape[1] > 1:
            raise DataError(
                f"An index is one series, and {what} has {listing(frame.columns)}. Give one, or choose it "
                "with the column= or assets= of File."
            )
        series = frame.iloc[:, 0].dropna()
        if series.empty:
            raise DataError(f"There are no returns in {what}.")
        if isinstance(source, File):
            return cls(what.partition(".")[0], what, series)
        name = source.name if isinstance(source, pd.Series) else frame.columns[0]
        return cls("index" if name is None else str(name), what, series)

    def on(self, calendar: Calendar) -> Array:
        """Its return on each bar that has one in the calendar. It must cover them all."""
        returns = _per_bar(self.returns, calendar, self.what, "index")[calendar.first_return :]
        _check_ends(self.returns.index, calendar.dates[calendar.first_return :], self.what)
        return returns

    def since_its_start(self, dates: pd.DatetimeIndex, periods_per_year: float, first_return: int) -> Array:
        """Its return on each of a market's bars, and NaN before the first whole one."""
        days, returns = self.returns.index, np.full(len(dates), np.nan)
        finer = usual_days(days) <= usual_days(dates) / 2
        first = max(int(dates.searchsorted(days[0])) + finer, first_return)
        if first < len(dates) - 1:
            before = min(first, 1)
            returns[first:] = self.on(Calendar(dates[first - before :], periods_per_year, before))
        return returns


def read_index(
    source: object, dates: pd.DatetimeIndex, periods_per_year: float, name: str | None
) -> MarketIndex:
    """The index in a Series, a frame or a `File`. `dates` are the first trade's, and those of the returns."""
    with within("The study's benchmark"):
        index = IndexSeries.read(source)
        return MarketIndex(name or index.name, index.on(Calendar(dates, periods_per_year, 1)))


def _index_returns(source: object) -> pd.DataFrame:
    """What is refused as returns may be levels. If it is not, the first refusal stands."""
    try:
        return read_returns(source)
    except DataError:
        with suppress(DataError):
            levels = read_prices(source).dropna(how="all")
            if levels.shape[1] > 1 or levels.min(axis=None) > _LEAST_LEVEL:
                return levels.pct_change().iloc[1:]
        raise


def _check_ends(days: pd.DatetimeIndex, bars: pd.DatetimeIndex, what: str) -> None:
    """Refuse daily returns that stop short of the study's, where the gap would pass for holidays."""
    own, needed = (each[[0, -1]].to_numpy().astype("datetime64[D]") for each in (days, bars))
    short = max(np.busday_count(needed[0], own[0]), np.busday_count(own[1], needed[1]))
    if usual_days(days) < 5 and short > _MOST_DAYS_SHORT:
        raise DataError(
            f"The returns in {what} run from {own[0]} to {own[1]}, and the study's from {needed[0]} to "
            f"{needed[1]}. Give a longer series, or narrow the study with start= and end=."
        )
