"""Caps and traded values, each carried from its own calendar to the market's bars."""

from numbers import Real
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions, blocks
from blresearch.core.errors import DataError
from blresearch.core.spans import is_daily
from blresearch.io import Schema, is_undated, load, units
from blresearch.io.dates import UndatedError
from blresearch.io.table import CAPS
from blresearch.market.as_of import Axes
from blresearch.market.bars import usual_days
from blresearch.market.listings import Listings
from blresearch.market.panel import immutable_or_copy

MoneyUnit = Literal["quoted", "whole", "base"]
VolumeUnit = Literal["value", "shares", MoneyUnit]
_LONGEST_GAP = 30  # Bars in a row without a cap.
# Listed stocks trade ten times this share of their cap in a year, or more. A count of shares is smaller
# than their value by the price.
_LEAST_TURNOVER = 0.05
_VOLUMES = Schema(
    "volumes",
    ("tradedvalue", "valuetraded", "dollarvolume", "dlyprcvol", "volume", "pxvolume", "dlyvol", "vol"),
)


def align_caps(axes: Axes, value: object, lag: int | str, listings: Listings) -> Array:
    """The latest cap of each asset that was published by each bar, moved with its price since."""
    remedy = (
        "One set of caps for every date would put today's winners into the past, which is look-ahead. "
        "Give a table of date by asset; or, if constant weights are meant, use the prior FixedWeights."
    )
    if is_undated(value):
        raise DataError(f"The caps have no dates. {remedy}")
    try:
        table, what, *_ = load(value, CAPS.of(axes.everything.names))
    except UndatedError as error:
        raise DataError(f"{error} {remedy}") from None
    units.check_not_negative(table, "cap", what)
    table = axes.by_asset(table, what)
    axes.note_early_end(table.index, "stale_caps", what, "moves with prices through")
    if len(table) > 12 and all(table.iloc[0].equals(table.iloc[at]) for at in (len(table) // 2, -1)):
        axes.note(None, "constant_caps", None, f"The values in {what} never change. {remedy}")
    return _carry_caps(table, what, lag, axes, listings)


def _carry_caps(table: pd.DataFrame, what: str, lag: int | str, axes: Axes, listings: Listings) -> Array:
    """Each asset's latest published cap, moved by its returns since the date of that report.

    A value that repeats the one before it has been filled in, and is no new report.
    """
    values, joined = table.to_numpy(), axes.join(table.index, what, lag)
    latest, stood = joined.rows, _bars_of(joined.known, axes)
    fresh, listed = _new_reports(values), listings.observed | listings.priced
    bars = np.arange(len(latest))
    same_day = (latest >= 0) & (stood[latest] == bars)
    if same_day.all() and np.array_equal(latest, latest[0] + bars):
        rows = slice(latest[0], latest[-1] + 1)
        if (caps := _caps_with_short_gaps(values[rows], fresh[rows], listed, listings.returns)) is not None:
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


def _caps_with_short_gaps(values: Array, fresh: Mask, listed: Mask, returns: Array) -> Array | None:
    """The caps from a table with a row for each bar, if it lacks a report for only a few bars at a time."""
    caps, fresh = immutable_or_copy(values), np.ascontiguousarray(fresh)
    if np.array_equal(fresh, listed) and np.array_equal(fresh, caps == caps):
        return caps
    caps, size = caps if caps.flags.writeable else caps.copy(), values.shape[1]
    np.copyto(caps, np.nan, where=~fresh)
    flat, cells = caps.reshape(-1), np.flatnonzero(listed > fresh)
    if len(cells) > caps.size // 20 or (cells < size).any():
        return None
    for _ in range(_LONGEST_GAP):
        flat[cells] = flat[cells - size] * _growth(returns.take(cells))
        cells = cells[np.isnan(flat[cells])]
    return None if len(cells) else caps


def _growth(returns: Array) -> Array:
    """1 + the returns. After a total loss the index goes on, in case the name is listed again."""
    growth = returns + 1.0
    np.copyto(growth, 1.0, where=growth <= 0)
    return growth


def _new_reports(values: Array) -> Mask:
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


def _bars_of(days: pd.DatetimeIndex, axes: Axes) -> Positions:
    """The bar at whose prices each report was made: the last daily one, or the nearest coarser one."""
    closes = axes.dates
    if is_daily(axes.periods_per_year):
        return np.maximum(closes.searchsorted(days, "right") - 1, 0)
    return (closes[:-1] + (closes[1:] - closes[:-1]) / 2).searchsorted(days)


def align_volumes(
    axes: Axes,
    value: object,
    unit: VolumeUnit | None,
    prices: Array | None,
    caps: Array | None,
    worth: Array | None,
) -> NDArray[np.float32]:
    """The value of each asset that was traded in each bar, times the `worth` of its currency, if any."""
    if is_undated(value) or isinstance(value, Real):
        raise DataError("The volumes have no dates. Give a table of the value traded, by date and asset.")
    table, what, *_ = load(value, _VOLUMES.of(axes.everything.names))
    units.check_not_negative(table, "volume", what)
    table = axes.by_asset(table, what)
    traded = _traded_value(table, what, unit, axes, prices)
    if worth is not None:
        traded *= worth
    if unit is None:
        _check_unit(table, what, traded, caps, axes.periods_per_year)
    return traded


def _traded_value(
    table: pd.DataFrame, what: str, unit: VolumeUnit | None, axes: Axes, prices: Array | None
) -> NDArray[np.float32]:
    """The volumes of the days in each bar, summed, and valued at the bar's price if they are in shares."""
    if unit == "shares" and prices is None:
        raise DataError(
            f"The volumes in {what} are in shares, and a market of returns has no prices to value them at. "
            "Multiply them by the prices, and give the traded value."
        )
    step, bar = usual_days(table.index), usual_days(axes.dates)
    if step > 1.5 * bar + 1:
        apart = f"are {step:g} days apart, and the bars {bar:g}" if len(table) > 1 else "have one date"
        raise DataError(f"The volumes in {what} {apart}. Give the value traded in each bar.")
    joined = axes.join(table.index, what)
    starts = np.append(0, joined.rows + 1)
    starts[0] = min(joined.known.searchsorted(axes.opens[0], "right"), starts[1])
    covered = np.flatnonzero(np.diff(starts))
    if not len(covered):
        raise DataError(f"The volumes in {what} end on {table.index[-1]:%Y-%m-%d}, before the market starts.")
    values = table.to_numpy()[: starts[-1]]
    volumes = np.full((len(axes.dates), values.shape[1]), np.nan, np.float32)
    for block in blocks(values.shape):
        part = values[starts[covered], block]
        if len(covered) < starts[-1] - starts[0]:
            known = np.logical_or.reduceat(~np.isnan(values[:, block]), starts[covered])
            part = np.where(known, np.add.reduceat(np.nan_to_num(values[:, block]), starts[covered]), np.nan)
        if prices is not None and unit == "shares":
            part = part * prices[covered, block]
        volumes[covered, block] = part
    return volumes


def _check_unit(
    table: pd.DataFrame, what: str, volumes: NDArray[np.float32], caps: Array | None, periods: float
) -> None:
    """Refuse volumes that look like counts of shares."""
    sample = table.to_numpy()[:: len(table) // 64 + 1]
    varied = sample[:, np.fmax.reduce(sample, axis=0) > np.fmin.reduce(sample, axis=0)]
    varied = varied[varied > 0]
    reason = None
    if len(varied) and np.mean(varied % 1 == 0) > 0.5:
        reason = "are whole numbers, like counts of shares"
    elif caps is not None:
        rows = slice(None, None, len(caps) // 64 + 1)
        known = (volumes[rows] > 0) & (caps[rows] > 0)
        share = periods * np.median(volumes[rows][known] / caps[rows][known]) if known.any() else np.inf
        if share < _LEAST_TURNOVER:
            reason = f"come to only {share:.2%} of the caps in a year, like counts of shares"
    if reason:
        raise DataError(
            f'The volumes in {what} {reason}. Give volumes_in="shares" to multiply them by the prices, or '
            'volumes_in="value" if they are already money.'
        )
