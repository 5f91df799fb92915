"""Confidence that each model earns from the returns of its past tilts."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from blresearch.arrays import Array
from blresearch.components import component
from blresearch.context import Trading
from blresearch.data.market import History
from blresearch.spans import Span
from blresearch.views.confidence.base import Confidence, Weigher
from blresearch.views.confidence.periods import Period, Periods
from blresearch.views.confidence.skill import Stretch, Tally, Verdict, stakes
from blresearch.views.forecasts.views import ViewSet
from blresearch.views.posterior import Trust
from blresearch.views.priors.equilibrium import Prior

# A quarter, even a short one. Evidence grows over years, so more frequent reviews only add work and trades.
_REVIEW_YEARS = 0.24
# Views that claim a Sharpe ratio this small are the prior itself, but for rounding.
_NO_TILT = 1e-7


@component
class TrackRecord(Confidence):
    """Each model's confidence is learnt from what its tilts would have earned, after the study's costs.

    A model gets none until it has had views for `min_record` and over `min_periods` ended holding
    periods, and then only while that record suggests skill. Copies of a model share one confidence.
    With a `half_life`, such as "10y", old results fade, so a model that stops working is dropped sooner.
    """

    learns: ClassVar[bool] = True
    min_record: Span = "3y"
    min_periods: Annotated[int, Field(ge=1)] = 12
    half_life: Span | None = None

    def start(self, stated: Sequence[bool], trading: Trading | None) -> Weigher:
        assert trading is not None
        return _Record(self, len(stated), trading)


class _Tilt(NamedTuple):
    """What one model would do if it were certain."""

    views: ViewSet
    pull: Array
    size: float
    """The pull's volatility, which is also the Sharpe ratio that the views claim."""
    expected: float
    """The pull's annual return under the prior."""


def _tilt(views: ViewSet, prior: Prior) -> _Tilt:
    pull = prior.cache.shared(views.certain_tilt, prior)
    return _Tilt(views, pull, math.sqrt(max(pull.dot(prior.risk @ pull), 0)), pull.dot(prior.mean))


class _Entry(NamedTuple):
    """One date's scaled tilts, by source."""

    weights: Array
    """Over all of the market's assets."""
    claimed: list[float]
    expected: list[float]


class _Record:
    def __init__(self, rule: TrackRecord, sources: int, trading: Trading) -> None:
        self._rule, self._trading = rule, trading
        self._periods: Periods[_Entry] = Periods(trading.lag)
        self._unreviewed: list[tuple[_Entry, Period]] = []
        self._unreviewed_bars = 0
        self._held = np.zeros((sources, trading.costs.size))
        self._root_sizes, self._dates = [0.0] * sources, [0] * sources
        self._tally: Tally | None = None
        self._verdict: Verdict | None = None
        # For each set of sources that has had tilts since the review: (source, stake, most confidence).
        self._stakes: dict[tuple[int, ...], list[tuple[int, float, float]]] = {}

    def __call__(self, sets: dict[int, ViewSet], prior: Prior) -> list[Trust]:
        context = prior.context
        for ended in self._periods.ended(context):
            self._unreviewed.append(ended)
            self._unreviewed_bars += len(ended[1].bars)
        if self._unreviewed_bars >= _REVIEW_YEARS * context.history.periods_per_year:
            self._review(context.history)

        sources, assets = self._held.shape
        entry = _Entry(np.zeros((sources, assets)), [0.0] * sources, [0.0] * sources)
        columns = slice(None) if len(context.assets) == assets else context.assets
        today: dict[int, tuple[_Tilt, float]] = {}
        for source, views in sets.items():
            tilt = context.shared(_tilt, views, prior)
            if tilt.size > _NO_TILT:
                scale = self._scale(source, tilt.size)
                entry.weights[source, columns] = tilt.pull / scale
                entry.claimed[source] = (tilt.size / scale) ** 2
                entry.expected[source] = tilt.expected / scale
                today[source] = tilt, scale
        self._periods.open(context, entry)
        return [] if self._verdict is None else self._trust(self._verdict, today)

    def _scale(self, source: int, size: float) -> float:
        """What to divide a pull by: a large one comes down to unit risk, and a small one stays small.

        The usual size is an average over about a year, of square roots so that a wild one counts less.
        """
        self._dates[source] += 1
        step = max(1 / self._dates[source], min(self._trading.holding_years, 0.25))
        self._root_sizes[source] += step * (math.sqrt(size) - self._root_sizes[source])
        return max(size, self._root_sizes[source] ** 2)

    def _review(self, history: History) -> None:
        rule, per_year = self._rule, history.periods_per_year
        if self._tally is None:
            half_life = np.inf if rule.half_life is None else history.bars(rule.half_life) / per_year
            self._tally = Tally(len(self._held), per_year, half_life)
        entries, periods = zip(*self._unreviewed, strict=True)
        weights, claimed, expected = zip(*entries, strict=True)
        path = np.array([self._held, *weights])
        bars = np.array([len(period.bars) for period in periods])
        earned = np.matvec(path[1:], np.array([period.returns for period in periods]))
        costs = np.abs(path[1:] - path[:-1]) @ self._trading.costs.linear_on(0)
        by_bar = earned
        if self._unreviewed_bars > len(periods):
            by_bar = np.concatenate([period.bars @ entry.weights.T for entry, period in self._unreviewed])
        net = earned - costs - np.array(expected) * (bars[:, None] / per_year)
        self._tally.add(Stretch(bars, np.array(claimed), earned, net, by_bar))
        self._verdict = self._tally.judge(history.bars(rule.min_record), rule.min_periods)
        self._held, self._unreviewed, self._unreviewed_bars, self._stakes = weights[-1], [], 0, {}

    def _trust(self, verdict: Verdict, today: dict[int, tuple[_Tilt, float]]) -> list[Trust]:
        present = tuple(today)
        if present not in self._stakes:
            models = verdict.models.tolist()
            places = [place for place, source in enumerate(models) if source in today]
            amounts, shares = stakes(verdict, np.array(places, np.intp))
            self._stakes[present] = [
                (models[place], amount, share)
                for place, amount, share in zip(places, amounts.tolist(), shares.tolist(), strict=True)
                if amount > 0
            ]
        # Each is capped first, so that a model whose views are far too timid cannot crowd out the others.
        wanted = {
            source: min(stake / today[source][1], most) for source, stake, most in self._stakes[present]
        }
        total = max(sum(wanted.values()), 1.0)
        return [
            Trust(source, today[source][0].views.picks, today[source][0].pull, confidence / total)
            for source, confidence in wanted.items()
        ]
