"""What is measured of one model, and of all the models together. Tables are date by asset."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.analysis.inference.differences import critical_value
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.results.skill import ForecastScores, ForwardReturns, Kind, unit_rows
from blresearch.views.information import FEWEST_ASSETS, cosines, newey_west, timing_correlations

_RIDGE = 1e-6
_REPEATED = 1e-4  # The others leave less than this share of a model's variance unexplained.
# An exponential does not fit if it leaves this share of the squared ICs, and misses one by so many errors.
_POOR_FIT, _CLEARLY = 0.25, 3.5
_INTERVAL = critical_value(0.95)


class Quantiles:
    """The groups into which a model that ranks the assets sorts them, from 1 for the lowest forecasts.

    Ties share a group, and the lowest and highest forecasts are always in the first and the last. A signal
    with no more values than `count`, such as buy, hold and sell, has a group for each.
    """

    def __init__(self, bets: ForecastScores, count: int) -> None:
        levels, values = bets.ordering.levels(), bets.calls.values
        distinct = levels.max(axis=1, keepdims=True)
        sizes = np.maximum(bets.counts, 1)[:, None]
        sortable = bets.scores["selection"].any(axis=1, keepdims=True) & (
            (sizes >= count) | (distinct < sizes)
        )
        if distinct.max() <= count and len(kinds := np.unique(values[bets.known])) <= count:
            # A value keeps its group on a date when another value is missing.
            levels, distinct = kinds.searchsorted(values) + 1, np.full_like(distinct, len(kinds))
        groups = (bets.scores["selection"] * (count / sizes) + count / 2 + 1).astype(np.intp)
        if (distinct < sizes).any():
            own = 1 + (2 * (levels - 1) * (count - 1) + distinct - 1) // np.maximum(2 * (distinct - 1), 1)
            groups = np.where((distinct <= count) | (levels == 1) | (levels == distinct), own, groups)
        self._groups, self._count = groups * (bets.known & sortable), count
        self._cells = (self._groups + np.arange(len(groups))[:, None] * (count + 1)).ravel()
        self._sizes = self._totals(None)
        filled = self._sizes > 0
        self._lowest, self._highest = filled.argmax(axis=1) + 1, count - filled[:, ::-1].argmax(axis=1)

    def _totals(self, values: Array | None) -> Array:
        width = self._count + 1
        totals = np.bincount(self._cells, values, len(self._groups) * width)
        return totals.reshape(-1, width)[:, 1:].astype(float)

    def returns(self, outcomes: ForwardReturns) -> Array:
        """Date by group: the mean return less that of all the scored assets, at an annual rate."""
        totals, sizes = self._totals(outcomes.returns.ravel()), self._sizes
        average = totals.sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        return (totals / np.where(sizes > 0, sizes, np.nan) - average) / outcomes.years

    def spread(self, returns: Array) -> Array:
        """On each date, the highest group's `returns` less the lowest's."""
        dates = np.arange(len(returns))
        return returns[dates, self._highest - 1] - returns[dates, self._lowest - 1]

    def turnover(self) -> Array:
        """On each date, the share of the highest group that is new to it, averaged with that of the lowest.

        Each counts for half whatever its size, as it does in the spread.
        """
        legs = np.array([self._groups == end[:, None] for end in (self._highest, self._lowest)])
        sizes = np.count_nonzero(legs, axis=2)
        new = np.count_nonzero(legs[:, 1:] & ~legs[:, :-1], axis=2)
        shares = new / np.where(sizes[:, 1:] * sizes[:, :-1] > 0, sizes[:, 1:], np.nan)
        return np.append(np.nan, shares.mean(axis=0))


def autocorrelation(bets: ForecastScores) -> Array:
    """On each date, the correlation of a model's scores with those of the date before."""
    if bets.ranks_assets:
        ranks, known = bets.scores["selection"], bets.known
        return np.append(np.nan, _correlations(ranks[1:], known[1:], ranks[:-1], known[:-1]))
    held = np.where(bets.counts[:, None] > 0, bets.positions(), np.nan)
    return np.append(np.nan, timing_correlations(held[1:], held[:-1]))


def delayed_information(
    bets: ForecastScores, kind: Kind, outcomes: ForwardReturns, delays: Positions
) -> Array:
    """Delay by date: the IC with that date's returns of the forecasts made so many dates before."""
    found = np.full((len(delays), len(bets.known)), np.nan)
    for row, delay in zip(found, delays.tolist(), strict=True):
        early, late = slice(len(row) - delay), slice(delay, None)
        if kind == "selection" and bets.ranks_assets:
            ranks = bets.scores[kind][early]
            row[late] = _correlations(ranks, bets.known[early], outcomes.ranks[late], outcomes.known[late])
        else:
            later = np.full(outcomes.returns.shape, np.nan)
            # An asset that has since left the market earns the cash return.
            ended = outcomes.known[late].any(axis=1, keepdims=True)
            later[early] = np.where(ended, np.nan_to_num(outcomes.returns[late]), np.nan)
            row[late] = bets.information(kind, ForwardReturns(later, outcomes.years))[early]
    return found


def past_year_mean(series: pd.DataFrame, dates_per_year: float) -> pd.DataFrame:
    """The rolling mean over a year, or over a third of a shorter history."""
    year = max(min(round(dates_per_year), len(series) // 3), 2)
    return series.rolling(year, min_periods=year * 3 // 4).mean()


def past_quarter_mean(series: pd.DataFrame, dates_per_year: float) -> pd.DataFrame:
    """The rolling mean over a quarter, from the first date on."""
    return series.rolling(max(round(dates_per_year / 4), 1), min_periods=1).mean()


class HalfLife(NamedTuple):
    """In years, with the ends of a 95% interval. Infinity means that no decay could be seen."""

    half_life: float = np.nan
    half_life_low: float = np.nan
    half_life_high: float = np.nan


def half_life(information: Array, years: Array) -> HalfLife:
    """That of the least-squares exponential through the mean `information` at delays of so many `years`.

    The interval holds each half-life whose normal equation the dates' ICs do not reject. There is none of
    this for a model with no skill, whether at once or over all the delays, nor where no exponential fits.
    """
    measured = np.flatnonzero(~np.isnan(information).all(axis=1))
    if len(measured) < 3 or measured[0] > 0:
        return HalfLife()
    information, years = information[measured], years[measured]
    dated = ~np.isnan(information)
    means = np.nanmean(information, axis=1)
    # Each date's influence on the means, so that a date need not have an IC at every delay.
    gaps = np.where(dated, information - means[:, None], 0.0)[:, dated.any(axis=0)]
    series = means[:, None] + gaps * (gaps.shape[1] / dated.sum(axis=1))[:, None]
    if not any(abs(newey_west(each).t_statistic) >= _INTERVAL for each in (series[0], series.mean(axis=0))):
        return HalfLife()
    lives = np.geomspace(years[1] / 8, 16 * years[-1], 160)
    curves = unit_rows(0.5 ** (years / lives[:, None]))
    best = int(np.argmax(np.abs(curves @ means)))
    residuals = series - np.outer(curves[best], curves[best] @ series)
    unexplained = (residuals.mean(axis=1) ** 2).sum() / (means @ means)
    if unexplained > _POOR_FIT and any(abs(newey_west(each).t_statistic) > _CLEARLY for each in residuals):
        return HalfLife()
    slopes = curves * (years - (curves**2 @ years)[:, None])

    def edge(step: int) -> int:
        """The first half-life on one side of the best that is rejected, or else the end of the grid."""
        at = best
        while 0 <= at + step < len(lives):
            at += step
            if abs(newey_west(slopes[at] @ series).t_statistic) > _INTERVAL:
                break
        return at

    low, high = edge(-1), edge(1)
    lives[-1] = np.inf
    return HalfLife(float(lives[best]), float(lives[low]) if low else 0.0, float(lives[high]))


def _correlations(first: Array, has_first: Mask, second: Array, has_second: Mask) -> Array:
    """Of each pair of centred rows, over the cells that both have. The others hold zeros."""
    found = cosines(first, second)
    differ = np.flatnonzero((has_first != has_second).any(axis=1) & ~np.isnan(found))
    both = has_first[differ] & has_second[differ]
    counts = np.count_nonzero(both, axis=1)
    one, other = first[differ] * both, second[differ] * both
    shares = 1 / np.where(counts >= FEWEST_ASSETS, counts, np.nan)
    x, y = one.sum(axis=1), other.sum(axis=1)
    scale = (np.vecdot(one, one) - x * x * shares) * (np.vecdot(other, other) - y * y * shares)
    found[differ] = (np.vecdot(one, other) - x * y * shares) / np.sqrt(np.where(scale > 1e-9, scale, np.nan))
    return found


def residual_information(bets: Array, horizons: list[ForwardReturns]) -> Array:
    """Horizon by model by date: the IC of what is left of each model's `bets` once the others' are known.

    The regression on the others is pooled over the dates on which the same models have forecasts. A model
    that they repeat has exactly none.
    """
    by_date = bets.transpose(1, 0, 2)
    products = (by_date @ by_date.transpose(0, 2, 1)).astype(float)
    returns = np.stack([unit_rows(each.ranks).astype(bets.dtype) for each in horizons], axis=2)
    information = (by_date @ returns).astype(float)
    added = np.full(information.shape, np.nan)
    patterns, which = np.unique(products.diagonal(axis1=1, axis2=2) > 0, axis=0, return_inverse=True)
    for number, present in enumerate(patterns):
        dates, models = np.flatnonzero(which == number), np.flatnonzero(present)
        pooled = products[dates].mean(axis=0)[np.ix_(models, models)]
        precision = np.linalg.inv(pooled + _RIDGE * np.eye(len(models)))
        own = precision.diagonal()
        residuals = precision * ((np.abs(own) < 1 / _REPEATED) / np.sqrt(np.abs(own)))[:, None]
        added[np.ix_(dates, models)] = residuals @ information[np.ix_(dates, models)]
    return np.where(np.expand_dims(returns.any(axis=1), 1), added, np.nan).T
