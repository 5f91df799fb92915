"""What is measured of one model, and of all the models together. Tables are date by asset."""

from functools import cached_property
from typing import Any

import numpy as np

from blresearch.arrays import Array
from blresearch.evaluation.outcomes import Outcomes
from blresearch.results.calls import Calls
from blresearch.views.information import has_cross_section, timing_correlations
from blresearch.views.ranks import FEWEST_ASSETS, Ordering, cosines

_RIDGE = 1e-6
_REPEATED = 1e-4  # The others leave less than this share of a model's variance unexplained.


class Ranked:
    """One model's forecasts as ranks: across its views on each date or, if it has few, through time."""

    def __init__(self, calls: Calls, quantiles: int) -> None:
        self._calls, self._quantiles = calls, quantiles
        self.known = ~np.isnan(calls.values)
        self.counts = np.count_nonzero(self.known, axis=1)
        self.breadth = calls.breadth
        self.across = has_cross_section(calls.values)
        self.ranks_assets = self.across and calls.on_assets
        """Whether it sorts the assets, so that it has quantiles and can be set against other such models."""
        if self.across:
            self._ranks = Ordering(calls.values).ranks() * (self.counts >= FEWEST_ASSETS)[:, None]
        else:
            self._ranks = calls.timing_scores(calls.values)

    @cached_property
    def bets(self) -> Array:
        """The ranks as positions in the assets. Each date's cross-section has a length of 1."""
        ranks = _unit_rows(self._ranks) if self.across else self._ranks
        return ranks if self.ranks_assets else self._calls.spread(ranks)

    def information(self, outcomes: Outcomes) -> Array:
        """The IC of each date."""
        if self.ranks_assets:
            return cosines(self._ranks, outcomes.ranks_among(self.known))
        returns = self._calls.of(outcomes.returns)
        if self.across:
            return cosines(self._ranks, Ordering(returns).ranks())
        return timing_correlations(self._ranks, returns)

    def delayed_information(self, outcomes: Outcomes, delay: int) -> Array:
        """The IC with the returns that start `delay` dates later, which are ranked among all the assets."""
        early, late = slice(len(self.known) - delay), slice(delay, None)
        if not self.ranks_assets:
            later = np.full(outcomes.returns.shape, np.nan)
            # An asset that has since left the market earns the cash return.
            later[early] = np.where(outcomes.ended[late, None], np.nan_to_num(outcomes.returns[late]), np.nan)
            returns = self._calls.of(later)
            if not self.across:
                return timing_correlations(self._ranks, returns)
            return cosines(self._ranks, Ordering(returns).ranks())
        return _correlations(
            self._ranks[early], self.known[early], outcomes.ranks[late], outcomes.known[late]
        )

    @cached_property
    def _buckets(self) -> Any:
        """Each asset's quantile, from 1 for the lowest scores, or 0 for none. Ties share one."""
        places = self._ranks * (self._quantiles / np.maximum(self.counts, 1))[:, None] + self._quantiles / 2
        sortable = (self.counts >= self._quantiles) & self._ranks.any(axis=1)
        return (places + 1).astype(np.int16) * (self.known & sortable[:, None])

    @cached_property
    def _cells(self) -> tuple[Any, Array]:
        cells = (self._buckets + np.arange(len(self.known))[:, None] * (self._quantiles + 1)).ravel()
        return cells, self._by_quantile(cells, None)

    def _by_quantile(self, cells: Any, values: Array | None) -> Any:
        width = self._quantiles + 1
        return np.bincount(cells, values, len(self.known) * width).reshape(-1, width)[:, 1:]

    def quantile_returns(self, outcomes: Outcomes) -> Array:
        """Date by quantile: the mean return less that of all the scored assets, at an annual rate."""
        cells, sizes = self._cells
        totals = self._by_quantile(cells, outcomes.returns.ravel())
        average = totals.sum(axis=1, keepdims=True) / np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        return (totals / np.where(sizes > 0, sizes, np.nan) - average) / outcomes.years

    def turnover(self) -> Array:
        """On each date, the share of the assets in the two extreme quantiles that are new to theirs."""
        now, before = self._buckets[1:], self._buckets[:-1]
        extreme = ((now == 1) | (now == self._quantiles)) & before.any(axis=1, keepdims=True)
        sizes = np.count_nonzero(extreme, axis=1)
        new = np.count_nonzero(extreme & (now != before), axis=1)
        return np.append(np.nan, new / np.where(sizes > 0, sizes, np.nan))

    def autocorrelation(self) -> Array:
        """On each date, the correlation of the ranks with those of the date before."""
        ranks, known = self._ranks, self.known
        if not self.across:
            return np.append(np.nan, timing_correlations(ranks[1:], ranks[:-1]))
        return np.append(np.nan, _correlations(ranks[1:], known[1:], ranks[:-1], known[:-1]))


def _unit_rows(values: Array) -> Array:
    return values / np.maximum(np.sqrt(np.vecdot(values, values)), 1e-300)[:, None]


def _correlations(first: Array, has_first: Any, second: Array, has_second: Any) -> Array:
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


def added_information(bets: Array, horizons: list[Outcomes]) -> Array:
    """Horizon by model by date: the IC of what is left of each model's `bets` once the others' are known.

    The regression on the others is pooled over the dates on which the same models have forecasts. A model
    that they repeat adds exactly nothing.
    """
    by_date = bets.transpose(1, 0, 2)
    products = (by_date @ by_date.transpose(0, 2, 1)).astype(float)
    returns = np.stack([_unit_rows(each.ranks).astype(bets.dtype) for each in horizons], axis=2)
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
