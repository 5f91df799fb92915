"""What the strategies of one run have in common."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blresearch.context import DecisionContext, Trading
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import key
from blresearch.core.errors import listing
from blresearch.views.forecasts.views import Views, ViewSet
from blresearch.views.priors import BenchmarkRule, PortfolioRule

T = TypeVar("T")
Forecasts = Mapping[int, Views | None]
"""One model's views, by row. A row from before its first forecast is absent."""


class Peer(NamedTuple):
    """A strategy that has already run."""

    weights: Array
    """Targets, decision by asset."""
    excess_returns: Array
    """Net of costs, for each row of the market; NaN before its first trade and after ruin."""


@dataclass(eq=False)
class RunContext:
    """The study's forecasts and trading rules, and the parts that strategies with equal settings share."""

    assets: Assets
    periods_per_year: float
    trading: Trading
    names: Sequence[str]
    """The name of each model."""
    stated: Sequence[bool]
    """Whether a person stated each model's views."""
    forecasts: Mapping[int, Forecasts] = field(default_factory=dict)
    peers: Mapping[str, Peer] = field(default_factory=dict)
    _parts: dict[Hashable, Any] = field(default_factory=dict)

    def part(self, make: Callable[..., T], *settings: Any) -> T:
        """`make(self, *settings)`. Equal settings get one object, whose work a date's cache then shares."""
        identity = (make, key(settings))
        if identity not in self._parts:
            self._parts[identity] = make(self, *settings)
        return self._parts[identity]

    def benchmark(self, rule: BenchmarkRule) -> PortfolioRule:
        """The function that gives a benchmark's portfolio on a date."""
        return self.part(_portfolio_of, rule)

    def views(self, context: DecisionContext, model: int) -> ViewSet | None:
        """A model's views on the eligible assets."""
        return context.shared(self._own_views, context, model)

    def expectations(self, context: DecisionContext, model: int) -> Array:
        """A model's expected return for each eligible asset, halted ones too; NaN where it gives none."""
        views = self.forecasts[model].get(context.history.row)
        if views is None or views.picks is not None or views.over_prior:
            return np.full(len(context.assets), np.nan)
        return views.values[context.assets]

    def _own_views(self, context: DecisionContext, model: int) -> ViewSet | None:
        views = self.forecasts[model].get(context.history.row)
        return None if views is None else self.restrict(context, model, views)

    def restrict(self, context: DecisionContext, model: int, views: Views) -> ViewSet | None:
        """Those of some views that the eligible assets can express. The rest are events of the model."""
        closed = context.closed_to_views
        usable, dropped = views.among(context.assets, context.risk, closed)
        if len(dropped):
            if views.picks is not None:
                named = np.flatnonzero(views.picks[dropped].any(axis=0))
                dropped = np.setdiff1d(named, context.assets if closed is None else context.assets[~closed])
            names = [self.assets.names[asset] for asset in dropped]
            detail = f"{self.names[model]}: dropped its views on {listing(names)}, ineligible or halted."
            context.note("view_dropped", names[0] if len(names) == 1 else None, detail)
        return usable


def _portfolio_of(run: RunContext, rule: BenchmarkRule) -> PortfolioRule:
    return rule.on
