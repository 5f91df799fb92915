"""Market caps on every bar, from reports on any calendar."""

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Positions
from blresearch.data.market.calendar import Calendar, private
from blresearch.data.market.listings import Listings, blocks
from blresearch.spans import is_daily


def carry_caps(
    table: pd.DataFrame, what: str, lag: int | str, calendar: Calendar, listings: Listings
) -> Array:
    """Each asset's latest published cap, moved by its returns since the date of that report.

    A value that repeats the one before it has been filled in, and is no new report.
    """
    values, latest = table.to_numpy(), calendar.latest(table.index, what, lag)
    stood = _bars_of(calendar.known(table.index), calendar)
    bars = np.arange(len(latest))
    if latest[0] >= 0 and np.array_equal(latest, latest[0] + bars) and np.array_equal(stood[latest], bars):
        current = values[latest[0] : latest[-1] + 1]
        if _always_fresh(values[max(latest[0] - 1, 0) : latest[-1] + 1], current, listings):
            return private(current)
    caps = np.empty(listings.returns.shape)
    for block in blocks(caps.shape):
        given = values[:, block]
        fresh = given == given
        fresh[1:] &= given[1:] != pd.DataFrame(given[:-1]).ffill().to_numpy()
        # In a series that changes on every row, one repeat is a coincidence of rounding.
        fresh[2:] |= fresh[1:-1] & fresh[:-2] & (given[2:] == given[1:-1])
        reports = np.maximum.accumulate(np.where(fresh, np.arange(len(given))[:, None], -1), axis=0)
        reports = np.where(latest[:, None] < 0, -1, reports[latest])
        # After a total loss the index goes on, in case the name is listed again.
        growth = 1 + listings.returns[:, block]
        level = np.cumprod(np.where(growth > 0, growth, 1.0), axis=0)
        moved = np.take_along_axis(given, reports, 0) * (level / np.take_along_axis(level, stood[reports], 0))
        current = listings.observed[:, block] | listings.priced[:, block] | (stood[reports] == bars[:, None])
        caps[:, block] = np.where(current & (reports >= 0), moved, np.nan)
    return caps


def _bars_of(days: pd.DatetimeIndex, calendar: Calendar) -> Positions:
    """The bar at whose prices each report was made: the last daily one, or the nearest coarser one."""
    closes = calendar.dates
    if is_daily(calendar.periods_per_year):
        return np.maximum(closes.searchsorted(days, "right") - 1, 0)
    return (closes[:-1] + (closes[1:] - closes[:-1]) / 2).searchsorted(days)


def _always_fresh(values: Array, current: Array, listings: Listings) -> bool:
    """Whether there is a new cap on exactly the bars on which an asset is listed."""
    listed = listings.observed | listings.priced
    return np.array_equal(current == current, listed) and not (values[1:] == values[:-1]).any()
