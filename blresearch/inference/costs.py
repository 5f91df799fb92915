"""The trading cost at which a strategy and the baseline are level."""

import numpy as np

from blresearch.arrays import Array
from blresearch.inference.series import SAME
from blresearch.results.measures import NO_RISK, sharpe_ratio

_COSTS_BPS = np.concatenate([[0.0], np.geomspace(0.1, 1000, 400)])


def break_even_bps(excess: Array, cost: Array, turnover: Array, baseline: int) -> Array:
    """The lowest cost, paid by both, at which each series has the Sharpe ratio of series `baseline`.

    The trades stay as they were. NaN if the same one leads at every cost up to 1,000 bp.
    """
    free = (1 + excess) / np.maximum(1 - cost, NO_RISK) - 1
    drag = turnover * (1 + free) / 1e4
    means = [each.mean(axis=1, keepdims=True) for each in (free, drag)]
    free -= means[0]
    drag -= means[1]
    own, cross, added = (np.vecdot(*each)[:, None] for each in ((free, free), (free, drag), (drag, drag)))
    variance = (own - 2 * _COSTS_BPS * cross + _COSTS_BPS**2 * added) / excess.shape[1]
    sharpe = sharpe_ratio(means[0] - _COSTS_BPS * means[1], np.sqrt(np.maximum(variance, 0)))
    lead = sharpe - sharpe[baseline]
    crossed = (lead * lead[:, :1] < 0) & (np.abs(lead[:, :1]) > SAME)
    rows = np.flatnonzero(crossed.any(axis=1))
    past = crossed[rows].argmax(axis=1)
    before, after = lead[rows, past - 1], lead[rows, past]
    found = np.full(len(excess), np.nan)
    found[rows] = _COSTS_BPS[past - 1] + np.diff(_COSTS_BPS)[past - 1] * before / (before - after)
    return found
