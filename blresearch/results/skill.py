"""A model's skill at selection and at timing, for `evaluate`, the scorecard and the audit alike.

Any forecast has two parts. Its average across the assets is a call on their common return: *timing*. What is
left says which assets will beat the others: *selection*. Each part gets an information coefficient (IC) on
each date. Tables are date by asset, or date by view. docs/conclusions.md has the methods.
"""

import math
from collections.abc import Hashable, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.views.forecasts.views import Views
from blresearch.views.information import (
    FEWEST_ASSETS,
    Mean,
    Ordering,
    cosines,
    newey_west,
    timing_correlations,
    timing_scores,
)

_NO_NET_WEIGHT = 1e-9
Kind = Literal["selection", "timing"]
_DRIFT_YEARS = 5.0  # The half-life of the mean that is taken off a timing call.
_ROUNDING = 1e-11  # Differences of less than this share of a forecast's size are rounding errors.


class _Legs(NamedTuple):
    """The holdings of the views' portfolios, as one list."""

    dates: Positions
    views: Positions
    assets: Positions
    weights: Array


class ForecastHistory:
    """One model's `forecasts`, one for each date, on the assets in that date's row of `universe`.

    If it only ever forecasts single assets, its views are the market's assets. Otherwise a view is known
    from date to date by its name.
    """

    def __init__(self, forecasts: Sequence[Views | None], universe: Mask) -> None:
        self._shape, self._legs = universe.shape, None
        self.over_prior = np.array([views is not None and views.over_prior for views in forecasts], bool)
        """For each date, whether the values are on top of the prior."""
        if all(views is None or views.picks is None for views in forecasts):
            blank = np.full(universe.shape[1], np.nan)
            values = np.array([blank if views is None else views.values for views in forecasts])
            self.values: Array = np.where(universe, values.reshape(universe.shape), np.nan)
            """Date by view; NaN where there is none."""
        else:
            self.values, self._legs = _of_portfolios(forecasts, universe)

    @property
    def on_assets(self) -> bool:
        """Whether the views are the market's assets."""
        return self._legs is None

    @property
    def breadth(self) -> float:
        """The number of pairs of assets in a typical view, and at least 1."""
        if self._legs is None:
            return 1.0
        return max(len(self._legs.assets) / (np.isfinite(self.values).sum() or 1) / 2, 1.0)

    def net_weights(self) -> Array:
        """Date by view: the sum of its portfolio's weights. It is zero for a long-short view, or for none."""
        if self._legs is None:
            return 1.0 * ~np.isnan(self.values)
        net = self.of(np.ones(self._shape))
        return np.where(np.abs(net) > _NO_NET_WEIGHT, net, 0.0)

    def of(self, by_asset: Array) -> Array:
        """P times a table of date by asset: date by view, with NaN where there is no view."""
        if (legs := self._legs) is not None:
            cells = legs.dates * self.values.shape[1] + legs.views
            totals = np.bincount(cells, legs.weights * by_asset[legs.dates, legs.assets], self.values.size)
            by_asset = totals.reshape(self.values.shape).astype(float, copy=False)
        return np.where(np.isnan(self.values), np.nan, by_asset)

    def spread(self, by_view: Array) -> Array:
        """P' times a table of date by view, in which NaN counts as zero."""
        by_view = np.nan_to_num(by_view)
        if (legs := self._legs) is None:
            return by_view
        cells, size = legs.dates * self._shape[1] + legs.assets, self._shape[0] * self._shape[1]
        totals = np.bincount(cells, legs.weights * by_view[legs.dates, legs.views], size)
        return totals.reshape(self._shape).astype(float, copy=False)


def _of_portfolios(forecasts: Sequence[Views | None], universe: Mask) -> tuple[Array, _Legs]:
    columns: dict[tuple[Hashable, int], int] = {}
    stated, legs = [], []
    for date, (views, members) in enumerate(zip(forecasts, universe, strict=True)):
        if views is None:
            continue
        names: Sequence[Hashable]
        if views.picks is None:
            rows = assets = np.flatnonzero(members & ~np.isnan(views.values))
            which, weights, names = np.arange(len(rows)), np.ones(len(rows)), rows.tolist()
        else:
            eligible = np.flatnonzero(members)
            rows, portfolios = views.portfolios(eligible)
            which, held = np.nonzero(portfolios)
            assets, weights, names = eligible[held], portfolios[which, held], [views.labels[n] for n in rows]
        repeats: dict[Hashable, int] = {}
        places = np.empty(len(rows), np.intp)
        for at, name in enumerate(names):
            repeats[name] = repeats.get(name, 0) + 1
            places[at] = columns.setdefault((name, repeats[name]), len(columns))
        stated.append((date, places, views.values[rows]))
        legs.append((np.full(len(which), date), places[which], assets, weights))
    values = np.full((len(universe), max(len(columns), 1)), np.nan)
    for date, places, own in stated:
        values[date, places] = own
    return values, _Legs(*(np.concatenate(column) for column in zip(*legs, strict=True)))


class ForwardReturns:
    """The excess returns that followed each date, over a horizon of `years`. NaN where there is none.

    Each date shares some of its returns with the `overlap` dates after it.
    """

    def __init__(self, returns: Array, years: float, overlap: int = 0) -> None:
        # Two prices that did not move must tie, whatever the cash return left in their last digits.
        self.returns: Array = returns.round(14)
        self.known: Mask = ~np.isnan(returns)
        self.years, self.overlap = years, overlap

    @cached_property
    def _ordering(self) -> Ordering:
        return Ordering(self.returns)

    @cached_property
    def ranks(self) -> Array:
        """Among all the assets that have a return, and centred."""
        return self._ordering.ranks()

    def ranks_among(self, assets: Mask) -> Array:
        """The centred ranks of the returns among some assets, on the dates that have any."""
        partial = (self.known & ~assets).any(axis=1) & assets.any(axis=1)
        return self._ordering.ranks(assets) if partial.any() else self.ranks


class Part(NamedTuple):
    """One part of a forecast, scored at one horizon."""

    kind: Kind
    series: Array
    """The IC of each date, which is also the payoff of a paper portfolio. NaN where there is none."""
    mean: Mean
    weight: float
    """Its share of the model's chance of a false alarm. The weights of a model's parts sum to 1."""

    def discounted(self, t_statistic: float) -> float:
        """A t-statistic of this part, as evidence for the whole model: Šidák's rule, with weights."""
        chance = math.erfc(abs(t_statistic) / math.sqrt(2))
        if self.weight == 1 or not 1e-300 < chance < 1:
            return t_statistic
        overall = -math.expm1(math.log1p(-chance) / self.weight)
        return math.copysign(NormalDist().inv_cdf(overall / 2), t_statistic)

    @property
    def evidence(self) -> float:
        """Its t-statistic, discounted for the look at the other part."""
        return self.discounted(self.mean.t_statistic)


class Skill(NamedTuple):
    """A model's scores at one horizon."""

    parts: dict[Kind, Part]
    """Those that the model has, selection first."""
    overlap: int
    too_good: bool

    @property
    def leading(self) -> Part | None:
        """The part with the most evidence, of either sign."""
        tested = [part for part in self.parts.values() if not math.isnan(part.evidence)]
        return max(tested, key=lambda part: abs(part.evidence), default=None)

    @property
    def t_statistic(self) -> float:
        """The evidence of the leading part. Without skill it is a standard normal."""
        return math.nan if self.leading is None else self.leading.evidence

    def columns(self) -> dict[str, float]:
        """The figures that `Evaluation.summary` and the scorecard share."""
        none = Mean(math.nan, math.nan, 0)
        first = next((part.mean for part in self.parts.values()), none)
        found = {"rank_correlation": first.value, "standard_error": first.error}
        found["t_statistic"] = self.t_statistic
        for kind in ("selection", "timing"):
            mean = self.parts[kind].mean if kind in self.parts else none
            found |= {f"{kind}_correlation": mean.value, f"{kind}_t_statistic": mean.t_statistic}
        return found


class ForecastScores:
    """A model's `calls`, split into timing and selection, and turned into scores.

    Parameters
    ----------
    calls
        The forecasts.
    dates_per_year
        How many dates of `calls` make a year.
    prior
        Date by asset: the annual returns that were expected anyway. The model gets no credit for repeating
        them, nor for their faults. The outcomes must then be returns less the prior.
    """

    def __init__(self, calls: ForecastHistory, dates_per_year: float, prior: Array | None = None) -> None:
        self.calls, values = calls, calls.values
        self.known: Mask = ~np.isnan(values)
        self.counts = np.count_nonzero(self.known, axis=1)
        self._net = calls.net_weights()
        rounding = _ROUNDING * np.nan_to_num(np.fmax.reduce(np.abs(values), axis=1))
        average, rest = self._average(values), self._rest(values)
        varied = np.fmax.reduce(np.abs(rest), axis=1) > rounding
        enough = self.counts.sum() >= FEWEST_ASSETS * np.count_nonzero(self.counts)
        self.ranks_assets = bool(calls.on_assets and enough and varied.any())
        """Whether it sorts the assets, so that its selection is scored within each date."""
        self.scores: dict[Kind, Array] = {}
        """Selection by date and view, with zero for no view; timing by date, with NaN for none."""
        if self.ranks_assets:
            self.ordering = Ordering(values)
            ranks = self.ordering.ranks() * (varied & (self.counts >= FEWEST_ASSETS))[:, None]
            self.scores["selection"] = ranks if prior is None else self._apart_from(prior, ranks)
        elif varied.any():
            if prior is not None:
                rest = rest - self._rest(calls.of(prior)) * ~calls.over_prior[:, None]
            sizes = np.rint(rest / rounding.max())
            # A long-short bet takes a side, so its sign counts. Only its size is ranked through time.
            sided = np.sign(sizes) * (1 + timing_scores(np.abs(sizes))) / 2
            self.scores["selection"] = np.nan_to_num(sided) * varied[:, None]
        self._timing_weight = 0.0
        if np.fmax.reduce(average) - np.fmin.reduce(average) > rounding.max():
            moves = average - pd.Series(average).ewm(halflife=_DRIFT_YEARS * dates_per_year).mean().to_numpy()
            self.scores["timing"] = timing_scores(np.rint(moves / rounding.max())[:, None])[:, 0]
            common, apart = np.nanmean(moves**2), np.nanmean(rest**2)
            self._timing_weight = float(np.clip(common / (common + apart), 1e-6, 0.5))

    def _average(self, by_view: Array) -> Array:
        """By date: the one figure for every asset that comes closest to the views'. NaN if none is long."""
        known = ~np.isnan(by_view)
        net = self._net * known
        sizes = np.vecdot(net, net)
        return np.vecdot(net, np.where(known, by_view, 0.0)) / np.where(sizes > 0, sizes, np.nan)

    def _rest(self, by_view: Array) -> Array:
        """What that average leaves."""
        return by_view - self._net * np.nan_to_num(self._average(by_view))[:, None]

    def _apart_from(self, prior: Array, ranks: Array) -> Array:
        """The ranks, less as much of the prior's ranks as they repeat over all the dates."""
        absolute = ranks.any(axis=1) & ~self.calls.over_prior
        if not absolute.any():
            return ranks
        expected = Ordering(prior.round(13)).ranks(self.known) * absolute[:, None]
        repeated = max(np.vdot(ranks, expected), 0) / (np.vdot(expected, expected) or 1)
        return (ranks - repeated * expected).round(9)

    def information(self, kind: Kind, outcomes: ForwardReturns) -> Array:
        """The IC of one part on each date."""
        if kind == "selection" and self.ranks_assets:
            return cosines(self.scores[kind], outcomes.ranks_among(self.known))
        returns = self.calls.of(outcomes.returns)
        if kind == "timing":
            return _timing_information(self.scores[kind], self._average(returns))
        scores = self.scores[kind]
        return timing_correlations(
            np.where(scores.any(axis=1, keepdims=True), scores, np.nan), self._rest(returns)
        )

    def skill(self, outcomes: ForwardReturns) -> Skill:
        """Both parts, scored against the returns of one horizon."""
        series = {kind: self.information(kind, outcomes) for kind in self.scores}
        means = {kind: newey_west(values, outcomes.overlap) for kind, values in series.items()}
        both = sum(not math.isnan(mean.t_statistic) for mean in means.values()) == 2
        weights = {"selection": 1 - self._timing_weight, "timing": self._timing_weight}
        parts = {
            kind: Part(kind, series[kind], mean, weights[kind] if both else 1.0)
            for kind, mean in means.items()
            if mean.dates
        }
        suspect = any(self.too_good(part, outcomes.years) for part in parts.values())
        return Skill(parts, outcomes.overlap, suspect)

    def too_good(self, part: Part, years: float) -> bool:
        """Whether a part's IC over a horizon of `years` is beyond what honest forecasts reach."""
        return part.mean.too_good(years, self.calls.breadth if part.kind == "selection" else 1.0)

    def positions(self) -> Array:
        """The scores as positions in the assets. If it ranks them, each date's have a length of 1."""
        selection = self.scores.get("selection", np.zeros(self.known.shape))
        if self.ranks_assets:
            return unit_rows(selection)
        timing = self.scores.get("timing", np.zeros(len(self.known)))
        return self.calls.spread(selection + self._net * np.nan_to_num(timing)[:, None])


def _timing_information(scores: Array, returns: Array) -> Array:
    """Each date's part in the correlation of a timing call with the returns, free of Stambaugh's bias.

    Scores must sum to zero, or they are credited with the risk premium. Taking off their mean would use later
    scores, and those of a valuation ratio depend on the very returns that are being forecast. So each score
    is offset by equal amounts over the dates that remain, its own too, which uses only earlier scores.
    """
    found = np.full(len(scores), np.nan)
    if (dated := ~np.isnan(scores) & ~np.isnan(returns)).any():
        scores, returns = scores[dated], returns[dated]
        centred = scores - np.cumsum(scores / np.arange(len(scores), 0, -1))
        found[dated] = timing_correlations(centred[:, None], (returns - returns.mean()).round(14)[:, None])
    return found


def unit_rows(values: Array) -> Array:
    """Each row over its length. A row of zeros stays so."""
    return values / np.maximum(np.sqrt(np.vecdot(values, values)), 1e-300)[:, None]
