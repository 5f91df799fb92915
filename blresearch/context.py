"""One decision date, as the strategies that share a covariance see it."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from blresearch.arrays import Array, Mask, Positions
from blresearch.data.market.events import Event
from blresearch.data.market.history import History
from blresearch.risk.base import RiskWalk
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments

T = TypeVar("T")


class Trading(NamedTuple):
    """How a study trades."""

    lag: int
    """Bars from a decision to its trade."""
    costs: Array
    """Each asset's cost per unit traded, as a decimal."""
    holding_years: float
    """The usual time between decisions."""


class DecisionContext:
    """The history, the eligible assets and their covariance, and a place to share work for one date.

    `assets` holds positions among the market's assets, in increasing order. Vectors that are not said to
    cover the whole market follow it.
    """

    def __init__(
        self, history: History, assets: Positions, model: RiskWalk | None = None, halted: Mask | None = None
    ) -> None:
        self.history = history
        self.assets = assets
        self.model = model
        self.halted = halted
        """Which of `assets` have no price today, if any. They count in the prior, and cannot be traded."""
        self.events: list[Event] = []
        self._shared: dict[Hashable, tuple[Any, list[Event]]] = {}

    @cached_property
    def window(self) -> Moments:
        """The excess returns that the covariance is estimated from."""
        assert self.model is not None
        return self.model.window(self.history, self.assets)

    @cached_property
    def risk(self) -> Covariance:
        """The covariance of the eligible assets."""
        assert self.model is not None
        return self.model.covariance(self.history, self.assets)

    def names(self, chosen: Any = slice(None)) -> list[str]:
        """The names of the eligible assets, or of those `chosen` by a mask or positions."""
        return [self.history.assets.names[asset] for asset in self.assets[chosen]]

    def note(self, kind: str, asset: str | None, detail: str) -> None:
        """Record an event for the strategy that is deciding."""
        self.events.append(Event(self.history.date, kind, asset, detail))

    def shared(self, token: Hashable, compute: Callable[..., T], *arguments: Any) -> T:
        """`compute(*arguments)`, run once for each token. Every caller gets the events that it noted."""
        known = self._shared.get(token)
        if known is not None:
            if known[1]:
                self.events += known[1]
            return known[0]
        before = len(self.events)
        value = compute(*arguments)
        self._shared[token] = (value, self.events[before:])
        return value
