"""The risk of assets that a risk model does not cover, such as the young members of a benchmark."""

import numpy as np

from blresearch.arrays import Mask, Positions
from blresearch.data.market import History
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments
from blresearch.spans import is_daily

# An asset with no returns is taken for a typical one. That guess weighs as much as this many of its own.
_GUESS_BARS = 5


def with_young_assets(risk: Covariance, history: History, assets: Positions, young: Mask) -> Covariance:
    """The covariance of `assets`, from `risk`, which is that of those that are not `young`.

    Each young asset gets a beta to the average of the others and a specific variance, from the returns that
    it has. They are shrunk towards 1 and towards a typical variance, after Vasicek (1973).
    """
    per_year, average = history.periods_per_year, np.full(len(risk), 1 / len(risk))
    ages = history.age[assets[young]]
    window = history.window(max(min(int(ages.max()), history.bars("6m" if is_daily(per_year) else "5y")), 1))
    everywhere = np.zeros(window.shape[1])
    everywhere[assets[~young]] = average
    known = np.arange(len(window))[::-1, None] < ages
    market, returns = (window @ everywhere)[:, None] * known, window[:, assets[young]] * known
    guess = _GUESS_BARS * max(float(risk.quadratic(average)), 1e-12) / per_year
    betas = (np.vecdot(market.T, returns.T) + guess) / (np.vecdot(market.T, market.T) + guess)
    residuals = returns - market * betas
    # About half of a typical asset's variance is its own.
    squares = per_year * np.vecdot(residuals.T, residuals.T) + _GUESS_BARS * risk.variances.mean() / 2
    extended = risk.extended(average, betas, squares / (known.sum(axis=0) + _GUESS_BARS))
    return extended.subset(np.argsort(np.argsort(young, kind="stable")))


def padded_window(history: History, assets: Positions, bars: int) -> Moments:
    """The last `bars` excess returns, with the average of the others in each young asset's missing rows."""
    returns = history.window(bars).take(assets, axis=1)
    known = np.arange(len(returns))[::-1, None] < history.age[assets]
    average = (returns * known).sum(axis=1) / np.maximum(known.sum(axis=1), 1)
    return Moments(np.where(known, returns, average[:, None]))
