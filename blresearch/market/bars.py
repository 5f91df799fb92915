"""Which rows are bars, and how many of them make a year."""

import numpy as np
import pandas as pd

from blresearch.errors import DataError
from blresearch.numerics import Mask

_SPACINGS = ((5, 10, 52), (13, 16, 26), (25, 35, 12), (80, 100, 4), (170, 195, 2), (350, 380, 1))
# Longer than any exchange holiday. After this, the assets that still trade are the market.
_LONGEST_CLOSURE = np.timedelta64(10, "D")


def infer_periods_per_year(dates: pd.DatetimeIndex) -> float:
    """252, 365, 52, 26, 12, 4, 2 or 1, from the usual distance between dates."""
    days = float(np.median(np.diff(dates.to_numpy()) / np.timedelta64(1, "D")))
    if days <= 2:
        weekdays = np.bincount(dates.dayofweek, minlength=7)
        return 365 if weekdays.min() > 0.1 * len(dates) else 252
    for shortest, longest, periods in _SPACINGS:
        if shortest <= days <= longest:
            return periods
    raise DataError(
        f"The dates are usually {days:g} days apart, which fits no calendar. Give periods_per_year=."
    )


def find_bars(dates: pd.DatetimeIndex, quoted: Mask) -> Mask:
    """False on rows where most live assets have no price, such as weekends added by one asset."""
    counts = quoted.sum(axis=1)
    keep = counts > 0
    days, weekend = dates.to_numpy(), dates.dayofweek >= 5
    for row in np.flatnonzero(keep & (2 * counts <= np.maximum.accumulate(counts))):
        last = row - 1
        while last >= 0 and not keep[last]:
            last -= 1
        if last < 0 or days[row] - days[last] > _LONGEST_CLOSURE:
            continue
        missing = np.count_nonzero(quoted[last] & ~quoted[row])
        keep[row] = missing < counts[row] or (missing == counts[row] and not weekend[row])
    return keep
