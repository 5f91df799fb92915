"""From Yahoo's quoting conventions to ours: currencies, the bill rate, share counts and volumes."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd

from blresearch.core.units import PERCENT

_MINOR_UNITS = {
    "GBp": ("GBP", 100),
    "GBX": ("GBP", 100),
    "ZAc": ("ZAR", 100),
    "ILA": ("ILS", 100),
    "KWF": ("KWD", 1000),
    "USX": ("USD", 100),
}
_BILL_DAYS = 91
# Counts come from quarterly filings, so one can be out of step with a split for about a quarter.
_NEAR_SPLIT = np.timedelta64(120, "D")
# How closely a change in the count must match a split. It is under half of the smallest one, 5 for 4.
_MATCH = 0.1
# Buybacks and share issues seldom change a count by half between reports. Slips of unit and class do.
_JUMP = math.log(1.5)
# Yahoo repeats a count on the following days, so only a report this much later is a second source.
_CONFIRMED_AFTER = pd.Timedelta(days=21)


def has_hundredths(currency: str) -> bool:
    """Whether shares in this currency are often quoted in its hundredth, whatever the unit of this quote."""
    return major_unit(currency)[0] in ("GBP", "ZAR", "ILS")


def major_unit(currency: str) -> tuple[str, int]:
    """The currency of a quote, and how many quoted units make one of it: ("GBP", 100) for pence."""
    return _MINOR_UNITS.get(currency, (currency.upper(), 1))


def closing_rates(table: pd.DataFrame) -> pd.Series:
    """A currency pair's rate at the end of each weekday, which is its rate at the start of the next.

    Yahoo's close for a pair is the rate at the start of its day, so it stands in for a missing open.
    """
    starts = table.get("open", table["close"])
    starts = starts.where(starts > 0, table["close"].where(table["close"] > 0)).dropna()
    days = pd.DatetimeIndex(starts.index) - pd.offsets.BDay()
    return starts.set_axis(days)[~days.duplicated()]


def bill_yield(discount_percent: pd.Series) -> pd.Series:
    """The simple annual yield, in decimals, of a 13-week bill quoted in percent on a discount basis."""
    discount = discount_percent / PERCENT
    return 365 * discount / (360 - _BILL_DAYS * discount)


def adjusted_shares(reported: pd.Series, splits: pd.Series) -> pd.Series:
    """Share counts in today's shares, which is the unit of Yahoo's close.

    A count that is dated on one side of a split but plainly belongs to the other is moved there.
    """
    splits = splits[splits > 0]
    days, split_days, ratios = reported.index.to_numpy(), splits.index.to_numpy(), splits.to_numpy()
    later = days[:, None] < split_days
    counts = reported.to_numpy() * np.where(later, ratios, 1.0).prod(axis=1)
    near = (abs(days[:, None] - split_days) <= _NEAR_SPLIT) & np.array(
        [_changes_count(r) for r in ratios], bool
    )
    for row, split in np.argwhere(near):
        moved = counts[row] / ratios[split] if later[row, split] else counts[row] * ratios[split]
        if row and abs(math.log(moved / counts[row - 1])) < _MATCH:
            counts[row] = moved
    return pd.Series(counts, index=reported.index)


def confirmed_shares(counts: pd.Series) -> pd.Series:
    """Share counts in which a jump waits for a later report that agrees with it. None reads a later row."""
    logs = np.log(counts.to_numpy())
    if (np.abs(np.diff(logs)) <= _JUMP).all():
        return counts
    rows, pending = [0], None
    for row in range(1, len(counts)):
        if abs(logs[row] - logs[rows[-1]]) <= _JUMP:
            pending = None
        elif pending is None or abs(logs[row] - logs[pending]) > _JUMP:
            pending = row
        elif counts.index[row] - counts.index[pending] >= _CONFIRMED_AFTER:
            pending = None
        rows.append(row if pending is None else rows[-1])
    return counts.iloc[rows].set_axis(counts.index)


def traded_value(bars: pd.DataFrame, instrument: str) -> pd.Series | None:
    """The value traded each day, in the quoted unit. None for what has no volume, such as an index."""
    if "volume" not in bars or not (bars["volume"] > 0).any():
        return None
    if instrument == "CRYPTOCURRENCY":  # Its volume is already money.
        return bars["volume"]
    return bars["volume"] * bars["close"] if instrument in ("EQUITY", "ETF") else None


def _changes_count(ratio: float) -> bool:
    """False for a spin-off, which Yahoo lists as a split of, say, 1281 for 1000, and for a small bonus."""
    size = max(ratio, 1 / ratio)
    return size >= 1.25 and math.isclose(Fraction(size).limit_denominator(4), size, rel_tol=1e-6)
