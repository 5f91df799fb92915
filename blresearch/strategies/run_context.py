"""What the strategies of one task have in common."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.components import key
from blresearch.context import DecisionContext, Trading
from blresearch.errors import listing
from blresearch.views.forecasts.views import Views, ViewSet

T = TypeVar("T")
Forecasts = Mapping[int, Views | None]
"""One model's views, by row. A row from before its first forecast is absent."""


class Peer(NamedTuple):
    """A strategy that has already run."""

    weights: Array
    """Targets, decision by asset."""
    excess_returns: Array
    """Net of costs, for each row of the market; NaN before its first trade and after ruin."""


@dataclass
class RunContext:
    """The study's forecasts and trading rules, and the means for strategies to share work."""

    assets: Assets
    periods_per_year: float
    trading: Trading
    names: Sequence[str]
    """The name of each model."""
    stated: Sequence[bool]
    """Whether each model is a stated `View`."""
    forecasts: Mapping[int, Forecasts] = field(default_factory=dict)
    peers: Mapping[str, Peer] = field(default_factory=dict)
    _tokens: dict[Hashable, int] = field(default_factory=dict)
    _made: dict[int, Any] = field(default_factory=dict)

    def token(self, *settings: Any) -> int:
        """A number that equal settings share, for `DecisionContext.shared`."""
        return self._tokens.setdefault(key(settings), len(self._tokens))

    def once(self, token: int, make: Callable[[], T]) -> T:
        """`make()`, called once for each token."""
        if token not in self._made:
            self._made[token] = make()
        return self._made[token]

    def views(self, context: DecisionContext, model: int) -> ViewSet | None:
        """A model's views on the eligible assets."""
        return context.shared(~model, self._restrict, context, model)  # Tokens are never negative.

    def expectations(self, context: DecisionContext, model: int) -> Array:
        """A model's expected return for each eligible asset, halted ones too; NaN where it gives none."""
        views = self.forecasts[model].get(context.history.row)
        if views is None or views.picks is not None or views.over_prior:
            return np.full(len(context.assets), np.nan)
        return views.values[context.assets]

    def _restrict(self, context: DecisionContext, model: int) -> ViewSet | None:
        views = self.forecasts[model].get(context.history.row)
        if views is None:
            return None
        usable, dropped = views.among(context.assets, context.risk, context.halted)
        if len(dropped):
            if views.picks is not None:
                named = np.flatnonzero(views.picks[dropped].any(axis=0))
                dropped = named[~np.isin(named, context.assets) | ~context.history.tradable[named]]
            names = [self.assets.names[asset] for asset in dropped]
            detail = f"{self.names[model]}: dropped its views on {listing(names)}, ineligible or halted."
            context.note("view_dropped", names[0] if len(names) == 1 else None, detail)
        return usable
