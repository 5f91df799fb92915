"""One decision date, as the strategies that share a risk model see it, and the cache that they share."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from blresearch.core.arrays import Mask, Positions
from blresearch.costs import CostModel, CostRates
from blresearch.market import Event, History
from blresearch.risk.base import RiskWalk
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments
from blresearch.risk.young import padded_window, with_young_assets

T = TypeVar("T")


class Trading(NamedTuple):
    """How a study trades."""

    lag: int
    """Bars from a decision to its trade."""
    costs: CostModel
    holding_years: float
    """The usual time between decisions."""
    periods_per_year: float
    fully_invested: bool = False
    """Whether a strategy's mandate fixes the sum of its weights, so that its bets must sum to zero."""


class Cache:
    """Work that is done once and then shared. What it hands out must not be changed."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        """What has been noted for the strategy that is deciding."""
        self._results: dict[Hashable, tuple[Any, list[Event]]] = {}

    def shared(self, function: Callable[..., T], *arguments: Hashable) -> T:
        """`function(*arguments)`, run once for equal arguments. Each caller gets the events it noted."""
        call = (function, arguments)
        known = self._results.get(call)
        if known is None:
            before = len(self.events)
            value = function(*arguments)
            self._results[call] = (value, self.events[before:])
            return value
        if known[1]:
            self.events += known[1]
        return known[0]

    def clear(self) -> None:
        """Let go of everything. Results may refer back to their cache, which would keep both alive."""
        self._results.clear()


class DecisionContext(Cache):
    """The history, the eligible assets and their covariance on one date.

    `assets` and `members` hold positions among the market's assets, in increasing order. `members` are all
    that are in the universe, and `assets` are those of them that the risk model covers. Vectors that are
    not said to cover the whole market follow `assets`.
    """

    young: Mask | None = None
    """Which of `assets` the risk model does not cover, if any: see `including`."""
    uncovered: Sequence[int] = ()
    """The members that are old enough for the risk model, but to which it gives no risk."""
    kept = False
    """Whether its cache must outlast the drawing of the next date."""

    def __init__(
        self,
        history: History,
        assets: Positions,
        members: Positions,
        model: RiskWalk | None = None,
        halted: Mask | None = None,
        costs_on: Callable[[int], CostRates] | None = None,
    ) -> None:
        self._costs_on = costs_on
        self.history, self.assets, self.members, self._model = history, assets, members, model
        self.halted = halted
        """Which of `assets` have no price today, if any. They count in the prior, and cannot be traded."""
        self.events, self._results = [], {}
        self.estimate: Covariance | None = None
        """`risk`, if anything has needed it."""

    @property
    def risk(self) -> Covariance:
        """The covariance of `assets`."""
        if self.estimate is None:
            self.estimate = self._estimate()
        return self.estimate

    @property
    def window(self) -> Moments:
        """The recent excess returns of `assets`: for an estimator, those behind the covariance."""
        return self.shared(self._window)

    def estimate_now(self) -> bool:
        """Take `risk` and `window` from the risk model, so that it may move on to the next date.

        False if it fails. It must then stay on this date, to give its error to each strategy that asks.
        """
        try:
            if len(self.assets):
                _ = self.risk, self.window
        except Exception:
            return False
        return True

    @property
    def costs(self) -> CostRates:
        """What trading and holding `assets` cost, as far as is known today."""
        return self.market_costs.subset(self.assets)

    @property
    def market_costs(self) -> CostRates:
        """`costs`, for all of the market's assets."""
        assert self._costs_on is not None
        return self.shared(self._costs_on, self.history.row)

    @property
    def closed_to_views(self) -> Mask | None:
        """Which of `assets` take no views, if any: the halted and the young."""
        if self.young is None:
            return self.halted
        return self.young if self.halted is None else self.young | self.halted

    def including(self, assets: Positions) -> "DecisionContext":
        """This date over `assets`, which are the eligible ones and perhaps more.

        The others, such as a benchmark's young members, get a risk from the returns that they do have.
        """
        return self if len(assets) == len(self.assets) else self.shared(_Widened, self, assets.tobytes())

    def names(self, chosen: Mask | Positions | slice = slice(None)) -> list[str]:
        """The names of `assets`, or of those `chosen` by a mask or positions."""
        return [self.history.assets.names[asset] for asset in self.assets[chosen]]

    def note(self, kind: str, asset: str | None, detail: str) -> None:
        """Record an event for the strategy that is deciding."""
        self.events.append(Event(self.history.date, kind, asset, detail))

    def note_uncovered(self, already: Sequence[int] = ()) -> None:
        """Record an event for each of `uncovered`, but for those that were `already` noted."""
        for asset in sorted(set(self.uncovered).difference(already)):
            assert self._model is not None
            detail = f"{self._model.why_uncovered} It is held only as part of a benchmark that needs no risk."
            self.note("no_risk", self.history.assets.names[asset], detail)

    def _estimate(self) -> Covariance:
        assert self._model is not None
        return self._model.covariance(self.history, self.assets)

    def _window(self) -> Moments:
        assert self._model is not None
        return self._model.window(self.history, self.assets)


class _Widened(DecisionContext):
    """See `DecisionContext.including`. It uses the cache and the events of the context that it widens."""

    def __init__(self, narrow: DecisionContext, positions: bytes) -> None:
        assets, history = np.frombuffer(positions, np.intp).copy(), narrow.history
        halted = history.halted[assets]
        super().__init__(
            history, assets, narrow.members, None, halted if halted.any() else None, narrow._costs_on
        )
        self._narrow, self.events, self._results = narrow, narrow.events, narrow._results
        self.young = np.ones(len(assets), bool)
        self.young[assets.searchsorted(narrow.assets)] = False

    def including(self, assets: Positions) -> DecisionContext:
        return self._narrow.including(assets)

    def _estimate(self) -> Covariance:
        assert self.young is not None
        return with_young_assets(self._narrow.risk, self.history, self.assets, self.young)

    def _window(self) -> Moments:
        return padded_window(self.history, self.assets, len(self._narrow.window.data))
