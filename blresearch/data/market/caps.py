"""Market caps on every bar, from reports on any calendar."""

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask, Positions
from blresearch.data.market.calendar import Calendar
from blresearch.data.market.dated import private
from blresearch.data.market.listings import Listings, blocks
from blresearch.spans import is_daily

_MOST_PATCHED = 30


def carry_caps(
    table: pd.DataFrame, what: str, lag: int | str, calendar: Calendar, listings: Listings
) -> Array:
    """Each asset's latest published cap, moved by its returns since the date of that report.

    A value that repeats the one before it has been filled in, and is no new report.
    """
    values, joined = table.to_numpy(), calendar.join(table.index, what, lag)
    latest, stood = joined.rows, _bars_of(joined.known, calendar)
    fresh, listed = _fresh(values), listings.observed | listings.priced
    bars = np.arange(len(latest))
    same_day = (latest >= 0) & (stood[latest] == bars)
    if same_day.all() and np.array_equal(latest, latest[0] + bars):
        rows = slice(latest[0], latest[-1] + 1)
        if (caps := _patched(values[rows], fresh[rows], listed, listings.returns)) is not None:
            return caps
    caps = _growth(listings.returns)
    np.multiply.accumulate(caps, axis=0, out=caps)
    shares = np.empty(values.shape)  # In units of each asset's total-return index.
    for block in blocks(values.shape):
        reported = np.where(fresh[:, block], values[:, block] / caps[stood, block], np.nan)
        shares[:, block] = pd.DataFrame(reported, copy=False).ffill().to_numpy()
    for rows in blocks(caps.shape[::-1]):
        reports, today = latest[rows], np.flatnonzero(same_day[rows])
        moved = np.where(listed[rows] & (reports >= 0)[:, None], caps[rows] * shares[reports], np.nan)
        moved[today] = np.where(fresh[reports[today]], values[reports[today]], moved[today])
        caps[rows] = moved
    return caps


def _patched(values: Array, fresh: Mask, listed: Mask, returns: Array) -> Array | None:
    """The caps from a table with a row for each bar, if it lacks a report for only a few bars at a time."""
    caps, fresh = private(values), np.ascontiguousarray(fresh)
    if np.array_equal(fresh, listed) and np.array_equal(fresh, caps == caps):
        return caps
    caps, size = caps if caps.flags.writeable else caps.copy(), values.shape[1]
    np.copyto(caps, np.nan, where=~fresh)
    flat, cells = caps.reshape(-1), np.flatnonzero(listed > fresh)
    if len(cells) > caps.size // 20 or (cells < size).any():
        return None
    for _ in range(_MOST_PATCHED):
        flat[cells] = flat[cells - size] * _growth(returns.take(cells))
        cells = cells[np.isnan(flat[cells])]
    return None if len(cells) else caps


def _growth(returns: Array) -> Array:
    """1 + the returns. After a total loss the index goes on, in case the name is listed again."""
    growth = returns + 1.0
    np.copyto(growth, 1.0, where=growth <= 0)
    return growth


def _fresh(values: Array) -> Mask:
    """Which values are new reports."""
    fresh, repeats = values == values, values[1:] == values[:-1]
    holed = np.flatnonzero((fresh[1:] > fresh[:-1]).sum(axis=0) + fresh[0] > 1)
    for block in blocks((len(values), len(holed))):
        some = values[:, holed[block]]
        fresh[1:, holed[block]] &= some[1:] != pd.DataFrame(some[:-1], copy=False).ffill().to_numpy()
    fresh[1:] &= ~repeats
    # In a series that changes on every row, one repeat is a coincidence of rounding.
    fresh[2:] |= fresh[1:-1] & fresh[:-2] & repeats[1:]
    return np.asarray(fresh)


def _bars_of(days: pd.DatetimeIndex, calendar: Calendar) -> Positions:
    """The bar at whose prices each report was made: the last daily one, or the nearest coarser one."""
    closes = calendar.dates
    if is_daily(calendar.periods_per_year):
        return np.maximum(closes.searchsorted(days, "right") - 1, 0)
    return (closes[:-1] + (closes[1:] - closes[:-1]) / 2).searchsorted(days)
