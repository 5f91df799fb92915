"""An index that strategies are measured against, from its returns or levels on any calendar."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.data.market.calendar import Calendar
from blresearch.data.market.cash import per_bar
from blresearch.data.reading import File, read_prices, read_returns
from blresearch.errors import DataError, listing, within

_LEAST_LEVEL = 2  # Lower values could be one plus the return.
_MOST_DAYS_SHORT = 1  # An index may keep a holiday on the study's first or last bar.


class MarketIndex(NamedTuple):
    """An index's name, and its return on each bar after a study's first trade."""

    name: str
    returns: Array


def read_index(source: Any, dates: pd.DatetimeIndex, periods_per_year: float) -> MarketIndex:
    """The index in a Series, a frame or a `File`. `dates` are the first trade's, and those of the returns."""
    with within("The study's benchmark"):
        frame, what = _returns(source), source.path.name if isinstance(source, File) else "the index"
        if frame.shape[1] > 1:
            raise DataError(
                f"An index is one series, and {what} has {listing(frame.columns)}. Give one, or choose it "
                "with the column= or assets= of File."
            )
        series = frame.iloc[:, 0].dropna()
        if series.empty:
            raise DataError(f"There are no returns in {what}.")
        returns = per_bar(series, Calendar(dates, periods_per_year, 1), what, "index")[1:]
        _check_ends(series.index, dates[1:], what)
    if isinstance(source, File):
        return MarketIndex(source.path.name.partition(".")[0], returns)
    name = source.name if isinstance(source, pd.Series) else frame.columns[0]
    return MarketIndex("index" if name is None else str(name), returns)


def _returns(source: Any) -> pd.DataFrame:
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
    daily = len(days) > 1 and np.median(np.diff(days.to_numpy())) < np.timedelta64(5, "D")
    if (
        daily
        and max(np.busday_count(needed[0], own[0]), np.busday_count(own[1], needed[1])) > _MOST_DAYS_SHORT
    ):
        raise DataError(
            f"The returns in {what} run from {own[0]} to {own[1]}, and the study's from {needed[0]} to "
            f"{needed[1]}. Give a longer series, or narrow the study with start= and end=."
        )
