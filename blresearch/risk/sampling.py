"""The returns from which risk is estimated, where the reported ones would hide some of it.

Closing times that differ, rare valuations and smoothed appraisals all report a move late. The ledger still
earns what was reported.
"""

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.market import History
from blresearch.market.clocks import moving_sums

_ROWS_PER_REGRESSOR = 10
_CLOSEST = 4
_LEAST_PERIODS = 20  # As many as the default window has quarters. A shorter window reaches back for them.
_FEWEST_PERIODS = 3
_MOST_SMOOTHING = 0.9  # Unsmoothing divides by 1 − φ.
_WEEK = 5
_FEWEST_WEEKS = 12


def recent_returns(history: History, bars: int, overlap: int | None = None) -> Array:
    """`with_appraisals`, as sums over `overlap` bars, by default the market's, with the variance of one."""
    if (overlap := overlap or history.overlap) == 1:
        return with_appraisals(history, bars)
    return moving_sums(with_appraisals(history, bars + overlap - 1), overlap)[-bars:]


def weekly(returns: Array) -> Array:
    """A row for each week of daily `returns`, with the mean and the covariance of one bar.

    They hold the slowest fifth of the window's cosines (Lazarus, Lewis, Stock and Watson, 2018). Unlike
    overlapping sums they are nearly independent, so shrinkage can tell from their number how much is noise.
    """
    from scipy.fft import dct, idct

    mean, count = returns.mean(axis=0), max(len(returns) // _WEEK, min(len(returns), _FEWEST_WEEKS))
    rows: Array = idct(dct(returns - mean, axis=0, norm="ortho")[:count], axis=0, norm="ortho")
    return mean + rows


def with_appraisals(history: History, bars: int) -> Array:
    """`history.window(bars)`, with an estimate of each bar's return for the assets that are `appraised`."""
    window, appraised = history.window(bars), history.appraised
    if not len(appraised):
        return window
    window, ages = window.copy(), history.age.copy()
    ages[appraised] = 0
    for asset in appraised.tolist():
        ends, returns = _periods(history, asset)
        # The regression needs older assets, if there are any.
        covered, inside = ends.searchsorted(history.row - np.array([ages.max() or history.row, bars]))
        first = max(covered, min(inside, len(returns) - _LEAST_PERIODS))
        if len(returns) - first >= _FEWEST_PERIODS:
            span = history.row - ends[first]
            others = history.window(max(span, bars))[:, ages >= span]
            column = _by_bar(returns[first:], ends[first:] - history.row + len(others), others)
            window[:, asset] = column[-len(window) :]
    return window


def _periods(history: History, asset: int) -> tuple[Positions, Array]:
    """The rows of an asset's valuations, and its excess return from each to the next, unsmoothed if asked.

    Geltner's (1993) unsmoothed return is (r − φ·r₋₁)/(1 − φ). φ is the first autocorrelation so far.
    """
    panel, rows = history.market, slice(history.row + 1 - history.age[asset], history.row + 1)
    valued = np.flatnonzero(panel.moved(rows, asset))
    ends, returns = rows.start + valued, np.diff(panel.excess[rows, asset].cumsum()[valued])
    if asset not in panel.unsmoothed or len(returns) <= _FEWEST_PERIODS:
        return ends, returns
    centred = returns - returns.mean()
    smoothing = np.clip(centred[1:] @ centred[:-1] / (centred @ centred + 1e-300), 0, _MOST_SMOOTHING)
    return ends[1:], (returns[1:] - smoothing * returns[:-1]) / (1 - smoothing)


def _by_bar(returns: Array, edges: Positions, others: Array) -> Array:
    """A return for each row of `others`, with the betas and the own risk of the periods' `returns`.

    `edges` count the rows before each period, and through the last. Each bar has its fitted value, and its
    period's residual over the root of the period's length. That has a fixed, patternless sign, alike for all
    assets, so that bars are uncorrelated and two funds' residuals keep their correlation.
    """
    roots = np.sqrt(np.diff(edges))

    def by_period(values: Array) -> Array:
        return np.add.reduceat(values[: edges[-1]], edges[:-1]) / roots[:, None]

    own, candidates = returns / roots, by_period(others)
    candidates -= candidates.mean(axis=0)
    closest = closest_regressors((own @ candidates) ** 2 / ((candidates**2).sum(axis=0) + 1e-300), len(own))
    factors = others if closest is None else np.column_stack([others.mean(axis=1), others[:, closest]])
    factors = np.column_stack([np.ones(len(factors)), factors])
    slopes = np.linalg.lstsq(by_period(factors), own)[0]
    residuals = own - by_period(factors) @ slopes

    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(factors))[::-1]
    signs[edges[1:] - 1] = 1.0
    spread = signs * residuals[edges[1:-1].searchsorted(np.arange(len(factors)), "right")]
    left = spread - factors @ np.linalg.lstsq(factors, spread)[0]
    return factors @ slopes + left * np.sqrt(spread @ spread / (left @ left + 1e-300))


def closest_regressors(likeness: Array, rows: int) -> Positions | None:
    """The assets most like one with so many `rows`, to use beside their average. None if it can use all."""
    if _ROWS_PER_REGRESSOR * len(likeness) <= rows:
        return None
    return np.argsort(-likeness)[: min(_CLOSEST, rows // _ROWS_PER_REGRESSOR)]
