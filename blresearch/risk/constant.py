"""Assets whose return has stopped changing, so that a window says nothing about their risk."""

import numpy as np

from blresearch.arrays import Array, Mask, Positions
from blresearch.data.market import History

_SAME = 1e-12  # Two returns this close differ by rounding alone.
_RECENT_BARS = 4
_FEWEST_BARS = 3  # A new listing has not yet had the time to move.
_BARS_PER_CHANGE = 25  # Fewer changes than this, as of a deposit's rate, are steps and not risk.
WHY_CONSTANT = "Its return has stopped changing, so it would seem riskless. Give a deposit as cash_returns=."


def without_constant(history: History, assets: Positions, bars: int) -> Positions:
    """`assets` less those whose total or excess return is constant over their last `bars`.

    That is so when it has not changed in the later half of them, or has changed on at most one bar in 25.
    Such an asset would seem riskless, and would take nearly all of any portfolio that is built on risk.
    """
    # Nearly every asset is cleared by its last few bars.
    recent = min(bars, _RECENT_BARS)
    excess, cash = history.window(recent), history.recent(recent)[1]
    change = excess[1:] - excess[:-1]
    change *= change + (cash[1:] - cash[:-1])[:, None]  # Next to zero if either kind of return repeats.
    if not np.count_nonzero(np.abs(change, change) < _SAME):
        return assets
    suspects = assets[np.logical_or.reduce(_repeats(excess, cash))[assets]]
    suspects = suspects[history.age[suspects] >= _FEWEST_BARS]
    if not len(suspects):
        return assets
    window, cash = history.window(bars), history.recent(bars)[1]
    ages, back = np.minimum(history.age[suspects], bars), np.arange(len(window) - 1, 0, -1)[:, None]
    changed = ~_repeats(window.take(suspects, axis=1), cash) & (back < ages)
    constant = (_BARS_PER_CHANGE * changed.sum(axis=0) <= ages) | ~(changed & (2 * back <= ages)).any(axis=0)
    return np.setdiff1d(assets, suspects[constant], assume_unique=True) if constant.any() else assets


def _repeats(excess: Array, cash: Array) -> Mask:
    """For each bar but the first, whether each asset's excess or total return is that of the bar before."""
    change = excess[1:] - excess[:-1]
    return np.minimum(np.abs(change), np.abs(change + (cash[1:] - cash[:-1])[:, None])) < _SAME
