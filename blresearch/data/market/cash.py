"""The cash return of each bar, from an annual rate or from returns on any calendar."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.data.market.as_of import as_of
from blresearch.data.market.bars import bars_earlier, usual_days
from blresearch.data.market.calendar import Calendar
from blresearch.data.reading import Schema, load, units
from blresearch.data.reading.numbers import is_number
from blresearch.data.reading.schema import RATES, RETURNS
from blresearch.errors import DataError, listing
from blresearch.spans import is_daily

_NARROW = "Give a longer series, or narrow the market with start= and end=."


class Cash(NamedTuple):
    """What cash earns."""

    returns: Array
    """For each bar."""
    rates: Array
    """The annual rate at each close."""


def _series(value: Any, what: str, schema: Schema) -> tuple[pd.Series, str, bool]:
    if isinstance(value, str) and is_number(value):
        raise DataError(f"{what} is the text {value!r}. Give a number, such as 0.02 for 2%.")
    frame, what, stated = load(value, replace(schema, name=what))
    if frame.shape[1] > 1:
        raise DataError(
            f"Cash needs one series, and there are {listing(frame.columns)} in {what}. Choose one with "
            f"column=."
        )
    units.extremes(frame, what)
    return frame.iloc[:, 0].dropna(), what, stated


def _constant(value: Any, what: str) -> float:
    if isinstance(value, bool) or not np.isfinite(float(value)):
        raise DataError(f"{what} is {value}. Give a number, such as 0.02, or a dated series.")
    return float(value)


def from_rate(value: Any, calendar: Calendar, guess: bool) -> Cash:
    """A rate is annual and, dated t, is earned after t, for the real length of each bar."""
    dates, periods = calendar.dates, calendar.periods_per_year
    if isinstance(value, Real):
        rates, what, stated = np.full(len(dates) + 1, _constant(value, "cash_rate")), "cash_rate", False
    else:
        series, what, stated = _series(value, "cash_rate", RATES)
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
        detail = (
            f"The rate in {what} never passes {rates.max():.3%} a year. If it is per bar, give it as "
            f"cash_returns=."
        )
        calendar.note(None, "low_cash_rate", None, detail)
    if guess and not stated:
        units.check_rates(rates, what)
    return Cash(rates[:-1] * calendar.years, rates[1:])


def from_returns(value: Any, calendar: Calendar, guess: bool) -> Cash:
    """Returns of the bars' own length are matched by period; finer ones compound."""
    if isinstance(value, Real):
        cash, what, stated = (
            np.full(len(calendar.dates), _constant(value, "cash_returns")),
            "cash_returns",
            False,
        )
    else:
        series, what, stated = _series(value, "cash_returns", RETURNS)
        cash = per_bar(series, calendar, what, "cash", ", or an annual rate as cash_rate=")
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
    return Cash(cash, np.concatenate([np.zeros(first), earned / years]))


def per_bar(series: pd.Series, calendar: Calendar, what: str, kind: str, instead: str = "") -> Array:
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
    lacking = (
        (stops == 0)
        | (closes - latest > slack)
        | (days[0] - opens > slack + pd.Timedelta(days=min(step, 400)))
    )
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
