"""Assets that are valued less often than the market has bars, each recognised from its own past alone."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.spans import is_daily, to_bars

RECENT_GAPS = 5
"""The gaps between quotes whose median is the usual one. It passes over an odd or missed valuation."""
_EVEN_GAPS = 4  # In a row, between the moves of a price that was filled forward.
_LEEWAY = 0.25  # Of a period: months have from 19 to 23 trading days.


def least_gap(periods_per_year: float) -> int:
    """The fewest bars from quote to quote that count as rare: a week of daily bars, or two coarser ones."""
    return 5 if is_daily(periods_per_year) else 2


def usual_gaps(quotes: Positions, least: int) -> Positions:
    """On each of the rows `quotes`, the usual number of bars between them so far; 0 if it is under `least`.

    Before there are enough for a median, it is the shortest gap.
    """
    gaps, usual = np.diff(quotes), np.zeros(len(quotes), np.intp)
    usual[1:RECENT_GAPS] = np.minimum.accumulate(gaps[: RECENT_GAPS - 1])
    if len(gaps) >= RECENT_GAPS and 2 * np.count_nonzero(gaps >= least) > RECENT_GAPS:
        usual[RECENT_GAPS:] = np.median(sliding_window_view(gaps, RECENT_GAPS), axis=1)
    return usual * (usual >= least)


def filled_valuations(moved: Positions, moves: Array, periods_per_year: float, quietest: float) -> Positions:
    """`usual_gaps` of the rows on which a price `moved`, once they are seen to be a fund's valuations.

    That takes even gaps of a month or more, and `moves` whose annual volatility is above `quietest`. A
    deposit's interest is as regular, but hardly varies.
    """
    least = max(round((1 - _LEEWAY) * periods_per_year / 12), 3)
    usual = usual_gaps(moved, least)
    if len(moved) <= _EVEN_GAPS or not usual.any():
        return 0 * usual
    gaps, counts = sliding_window_view(np.diff(moved), _EVEN_GAPS), np.arange(1, len(moved) + 1)
    even = (gaps.min(axis=1) >= least) & (np.ptp(gaps, axis=1) <= _LEEWAY * gaps.min(axis=1))
    variances = (moves**2).cumsum() / counts - (moves.cumsum() / counts) ** 2
    lively = variances * periods_per_year > quietest**2 * usual
    return usual * np.logical_or.accumulate(np.pad(even, (_EVEN_GAPS, 0)) & lively)


def rarely_valued(moved: Mask, halted: Mask, periods_per_year: float) -> Mask:
    """On each bar, whether an asset has lately been valued rarely, with no price in between.

    `moved` marks the bars on which it has a new value. Lately is within five years, the longest usual window.
    """
    valued, bars = np.flatnonzero(moved), np.arange(len(moved))
    rare = (usual_gaps(valued, least_gap(periods_per_year)) > 0) & halted[valued - 1]
    rows = valued[RECENT_GAPS - 1 :][rare[RECENT_GAPS - 1 :]]
    return rows.searchsorted(bars, "right") > rows.searchsorted(bars - to_bars("5y", periods_per_year))


def onto_bars(values: Array, bars: Mask) -> Array:
    """`values` with each lone quote on a row that is no bar moved to the next bar.

    Otherwise a fund would lose its valuation whenever a quarter ends on a weekend.
    """
    kept, others = np.flatnonzero(bars), np.flatnonzero(~bars[: len(bars) - bars[::-1].argmax()])
    at, assets = np.nonzero(~np.isnan(values[others]))
    rows, following = others[at], kept.searchsorted(others[at])
    around = np.array([kept[np.maximum(following - 1, 0)], rows - 1, rows + 1, kept[following]])
    lone = np.isnan(values[around, assets]).all(axis=0)
    if lone.any():
        values, cells = values.copy(), (rows[lone], assets[lone])
        values[around[-1, lone], assets[lone]], values[cells] = values[cells], np.nan
    return values
