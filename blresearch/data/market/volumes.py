"""The value traded in each bar, from volumes in money or in shares."""

from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array
from blresearch.data.market.bars import usual_days
from blresearch.data.market.calendar import Calendar
from blresearch.data.market.listings import blocks
from blresearch.errors import DataError

Unit = Literal["value", "shares"]
# Listed stocks trade ten times this share of their cap in a year, or more. A count of shares is smaller
# than their value by the price.
_LEAST_TURNOVER = 0.05


def traded_value(
    table: pd.DataFrame, what: str, unit: Unit | None, calendar: Calendar, prices: Array | None
) -> NDArray[np.float32]:
    """The volumes of the days in each bar, summed, and valued at the bar's price if they are in shares."""
    if unit == "shares" and prices is None:
        raise DataError(
            f"The volumes in {what} are in shares, and a market of returns has no prices to value them at. "
            "Multiply them by the prices, and give the traded value."
        )
    step, bar = usual_days(table.index), usual_days(calendar.dates)
    if step > 1.5 * bar + 1:
        apart = f"are {step:g} days apart, and the bars {bar:g}" if len(table) > 1 else "have one date"
        raise DataError(f"The volumes in {what} {apart}. Give the value traded in each bar.")
    joined = calendar.join(table.index, what)
    starts = np.append(0, joined.rows + 1)
    starts[0] = min(joined.known.searchsorted(calendar.opens[0], "right"), starts[1])
    covered = np.flatnonzero(np.diff(starts))
    if not len(covered):
        raise DataError(f"The volumes in {what} end on {table.index[-1]:%Y-%m-%d}, before the market starts.")
    values = table.to_numpy()[: starts[-1]]
    volumes = np.full((len(calendar.dates), values.shape[1]), np.nan, np.float32)
    for block in blocks(values.shape):
        part = values[starts[covered], block]
        if len(covered) < starts[-1] - starts[0]:
            known = np.logical_or.reduceat(~np.isnan(values[:, block]), starts[covered])
            part = np.where(known, np.add.reduceat(np.nan_to_num(values[:, block]), starts[covered]), np.nan)
        volumes[covered, block] = (
            part * prices[covered, block] if prices is not None and unit == "shares" else part
        )
    return volumes


def check_unit(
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
        if (
            known.any()
            and (share := periods * np.median(volumes[rows][known] / caps[rows][known])) < _LEAST_TURNOVER
        ):
            reason = f"come to only {share:.2%} of the caps in a year, like counts of shares"
    if reason:
        raise DataError(
            f'The volumes in {what} {reason}. Give volumes_in="shares" to multiply them by the prices, or '
            'volumes_in="value" if they are already money.'
        )
